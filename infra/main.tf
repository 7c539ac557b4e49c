terraform {
  required_version = ">= 1.11"

  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.74"
    }
  }
}

data "azurerm_client_config" "current" {}

locals {
  subscription = "/subscriptions/${data.azurerm_client_config.current.subscription_id}"
  operators    = coalesce(var.operators, { deployer = data.azurerm_client_config.current.object_id })
}

resource "azurerm_resource_group" "this" {
  name     = var.name
  location = var.location
  tags     = var.tags
}

# User-assigned, so that its rights exist before the app starts, and outlast a new app.
resource "azurerm_user_assigned_identity" "app" {
  name                = var.name
  resource_group_name = azurerm_resource_group.this.name
  location            = var.location
  tags                = var.tags
}

resource "azurerm_role_assignment" "own" {
  for_each = merge(
    {
      blobs     = { role = "Storage Blob Data Owner", scope = azurerm_storage_account.this.id }
      tables    = { role = "Storage Table Data Contributor", scope = azurerm_storage_account.this.id }
      telemetry = { role = "Monitoring Metrics Publisher", scope = azurerm_application_insights.this.id }
      # The host scales by a queue's length. That takes Data Owner, or the right to read the namespace.
      bus        = { role = "Reader", scope = azurerm_servicebus_namespace.this.id }
      requests   = { role = "Azure Service Bus Data Owner", scope = azurerm_servicebus_queue.inbox["requests"].id }
      events     = { role = "Azure Service Bus Data Owner", scope = azurerm_servicebus_queue.inbox["events"].id }
      event_grid = { role = "Azure Service Bus Data Owner", scope = azurerm_servicebus_queue.inbox["event-grid"].id }
      batches    = { role = "Azure Service Bus Data Owner", scope = azurerm_servicebus_queue.inbox["batches"].id }
    },
    {
      for name, queue in azurerm_servicebus_queue.outbox :
      "send ${name}" => { role = "Azure Service Bus Data Sender", scope = queue.id }
    },
  )

  principal_id         = azurerm_user_assigned_identity.app.principal_id
  principal_type       = "ServicePrincipal"
  role_definition_name = each.value.role
  scope                = each.value.scope
}

resource "azurerm_role_assignment" "operator" {
  for_each = merge([
    for who, principal in local.operators : {
      for what, right in {
        config   = { role = "Storage Blob Data Contributor", scope = azurerm_storage_container.this["config"].id }
        state    = { role = "Storage Blob Data Reader", scope = azurerm_storage_container.this["state"].id }
        requests = { role = "Azure Service Bus Data Sender", scope = azurerm_servicebus_queue.inbox["requests"].id }
        messages = { role = "Azure Service Bus Data Receiver", scope = azurerm_servicebus_namespace.this.id }
      } : "${who} ${what}" => merge(right, { principal = principal })
    }
  ]...)

  principal_id         = each.value.principal
  role_definition_name = each.value.role
  scope                = each.value.scope
}
