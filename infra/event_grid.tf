resource "azurerm_eventgrid_system_topic" "maintenance" {
  count = var.event_grid ? 1 : 0

  name                = "${var.name}-maintenance"
  resource_group_name = azurerm_resource_group.this.name
  location            = "global"
  source_resource_id  = local.subscription
  topic_type          = "microsoft.resourcenotifications.MaintenanceResources"
  tags                = var.tags

  identity {
    type = "SystemAssigned"
  }

  lifecycle {
    # If Azure returned it in another case, every apply would replace the topic.
    ignore_changes = [topic_type]
  }
}

resource "azurerm_role_assignment" "event_grid" {
  count = var.event_grid ? 1 : 0

  principal_id         = azurerm_eventgrid_system_topic.maintenance[0].identity[0].principal_id
  principal_type       = "ServicePrincipal"
  role_definition_name = "Azure Service Bus Data Sender"
  scope                = azurerm_servicebus_queue.inbox["event-grid"].id
}

resource "azurerm_eventgrid_system_topic_event_subscription" "events" {
  count = var.event_grid ? 1 : 0

  name                          = var.name
  resource_group_name           = azurerm_resource_group.this.name
  system_topic                  = azurerm_eventgrid_system_topic.maintenance[0].name
  event_delivery_schema         = "EventGridSchema"
  service_bus_queue_endpoint_id = azurerm_servicebus_queue.inbox["event-grid"].id

  delivery_identity {
    type = "SystemAssigned"
  }

  # Event Grid checks its right to send as the subscription is made.
  depends_on = [azurerm_role_assignment.event_grid]
}
