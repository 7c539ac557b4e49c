locals {
  rejected_queue = "fleetwarden-rejected"
}

resource "azurerm_servicebus_namespace" "this" {
  name                = "${var.name}-bus"
  resource_group_name = azurerm_resource_group.this.name
  location            = var.location
  sku                 = "Standard"
  local_auth_enabled  = false
  tags                = var.tags
}

resource "azurerm_servicebus_queue" "inbox" {
  for_each = toset(["requests", "events", "event-grid", "batches"])

  name         = "fleetwarden-${each.key}"
  namespace_id = azurerm_servicebus_namespace.this.id
}

# Messages that nobody reads expire, or the queue would fill and refuse the next.
resource "azurerm_servicebus_queue" "outbox" {
  for_each = setunion([local.rejected_queue], var.reply_queues)

  name                = each.key
  namespace_id        = azurerm_servicebus_namespace.this.id
  default_message_ttl = "P14D"
}

# Any process in a VM can use its identity, so it must reach neither the requests queue nor
# Event Grid's, whose events are trusted.
resource "azurerm_role_assignment" "vm" {
  for_each = var.vm_principal_ids

  principal_id         = each.value
  principal_type       = "ServicePrincipal"
  role_definition_name = "Azure Service Bus Data Sender"
  scope                = azurerm_servicebus_queue.inbox["events"].id
}
