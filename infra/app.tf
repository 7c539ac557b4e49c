locals {
  client_id = azurerm_user_assigned_identity.app.client_id
  bus_host  = "${azurerm_servicebus_namespace.this.name}.servicebus.windows.net"

  # What the command line needs too, to work on this deployment.
  places = {
    FLEETWARDEN_CONFIG                       = "${local.containers.config}/${local.fleet_blob}"
    FLEETWARDEN_STATE                        = local.containers.state
    FLEETWARDEN_BUS__fullyQualifiedNamespace = local.bus_host
    FLEETWARDEN_REQUESTS_QUEUE               = azurerm_servicebus_queue.inbox["requests"].name
    FLEETWARDEN_EVENTS_QUEUE                 = azurerm_servicebus_queue.inbox["events"].name
    FLEETWARDEN_EVENT_GRID_QUEUE             = azurerm_servicebus_queue.inbox["event-grid"].name
    FLEETWARDEN_BATCHES_QUEUE                = azurerm_servicebus_queue.inbox["batches"].name
    FLEETWARDEN_REJECTED_QUEUE               = azurerm_servicebus_queue.outbox[local.rejected_queue].name
  }

  identity_settings = {
    AZURE_CLIENT_ID                           = local.client_id
    APPLICATIONINSIGHTS_AUTHENTICATION_STRING = "Authorization=AAD;ClientId=${local.client_id}"
    FLEETWARDEN_BUS__credential               = "managedidentity"
    FLEETWARDEN_BUS__clientId                 = local.client_id
    AzureWebJobsStorage__accountName          = azurerm_storage_account.this.name
    AzureWebJobsStorage__credential           = "managedidentity"
    AzureWebJobsStorage__clientId             = local.client_id
  }

  # Whenever the provider writes the app, it adds these connection strings, with no key. The host
  # prefers the first to the identity, even if it is empty, and then cannot start.
  unwanted_settings = ["azurewebjobsstorage", "deployment_storage_connection_string"]
  user_settings     = { for name, value in var.app_settings : name => value if !contains(local.unwanted_settings, lower(name)) }

  notify_settings = var.notify_secret == null ? {} : {
    FLEETWARDEN_NOTIFY_URL = "@Microsoft.KeyVault(VaultName=${basename(var.notify_secret.vault_id)};SecretName=${var.notify_secret.name})"
  }
}

resource "azurerm_service_plan" "this" {
  name                = var.name
  resource_group_name = azurerm_resource_group.this.name
  location            = var.location
  os_type             = "Linux"
  sku_name            = "FC1"
  tags                = var.tags
}

resource "azurerm_function_app_flex_consumption" "this" {
  name                = var.name
  resource_group_name = azurerm_resource_group.this.name
  location            = var.location
  service_plan_id     = azurerm_service_plan.this.id
  tags                = var.tags

  runtime_name           = "python"
  runtime_version        = "3.12"
  instance_memory_in_mb  = 2048
  maximum_instance_count = 40

  dynamic "always_ready" {
    for_each = var.always_ready ? concat(["handle_request", "handle_event"], var.event_grid ? ["handle_event_grid"] : []) : []

    content {
      name           = "function:${always_ready.value}"
      instance_count = 1
    }
  }

  storage_container_type            = "blobContainer"
  storage_container_endpoint        = local.containers.package
  storage_authentication_type       = "UserAssignedIdentity"
  storage_user_assigned_identity_id = azurerm_user_assigned_identity.app.id

  https_only                                     = true
  webdeploy_publish_basic_authentication_enabled = false
  virtual_network_subnet_id                      = var.subnet_id

  app_settings = merge({ FLEETWARDEN_RUNBOOK_URL = var.runbook_url }, local.user_settings, local.places, local.identity_settings, local.notify_settings)

  # The system's identity only resolves Key Vault references: the provider cannot name another.
  identity {
    type         = "SystemAssigned, UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.app.id]
  }

  site_config {
    application_insights_connection_string = azurerm_application_insights.this.connection_string
  }

  lifecycle {
    # Azure adds this tag when it sees the connection string.
    ignore_changes = [tags["hidden-link: /app-insights-resource-id"]]
  }

  depends_on = [azurerm_role_assignment.own]
}

# At the subscription, because destroying a group's deployment would try to delete the settings.
resource "azurerm_subscription_template_deployment" "remove_settings" {
  name             = "${var.name}-remove-settings"
  location         = var.location
  template_content = file("${path.module}/remove-settings.json")

  parameters_content = jsonencode({
    group = { value = azurerm_resource_group.this.name }
    app   = { value = azurerm_function_app_flex_consumption.this.name }
    names = { value = local.unwanted_settings }
    # No plan can see those settings, so every apply looks. It writes only if it finds one.
    planned = { value = plantimestamp() }
  })
}

resource "azurerm_role_assignment" "notify_secret" {
  count = var.notify_secret == null ? 0 : 1

  principal_id         = azurerm_function_app_flex_consumption.this.identity[0].principal_id
  principal_type       = "ServicePrincipal"
  role_definition_name = "Key Vault Secrets User"
  scope                = "${var.notify_secret.vault_id}/secrets/${var.notify_secret.name}"
}
