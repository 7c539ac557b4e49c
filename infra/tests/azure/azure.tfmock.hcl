# What Azure would answer. The provider checks the form of each id that it is handed.
mock_data "azurerm_client_config" {
  defaults = {
    subscription_id = "00000000-0000-0000-0000-000000000001"
    object_id       = "00000000-0000-0000-0000-000000000002"
  }
}

mock_resource "azurerm_user_assigned_identity" {
  override_during = plan
  defaults = {
    id           = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden/providers/Microsoft.ManagedIdentity/userAssignedIdentities/warden"
    principal_id = "00000000-0000-0000-0000-000000000003"
    client_id    = "00000000-0000-0000-0000-000000000004"
  }
}

mock_resource "azurerm_storage_account" {
  override_during = plan
  defaults = {
    id                    = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden/providers/Microsoft.Storage/storageAccounts/warden"
    primary_blob_endpoint = "https://warden.blob.core.windows.net/"
  }
}

mock_resource "azurerm_storage_container" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden/providers/Microsoft.Storage/storageAccounts/warden/blobServices/default/containers/any"
  }
}

mock_resource "azurerm_servicebus_namespace" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden/providers/Microsoft.ServiceBus/namespaces/warden-bus"
  }
}

mock_resource "azurerm_servicebus_queue" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden/providers/Microsoft.ServiceBus/namespaces/warden-bus/queues/any"
  }
}

mock_resource "azurerm_service_plan" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden/providers/Microsoft.Web/serverFarms/warden"
  }
}

mock_resource "azurerm_log_analytics_workspace" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden/providers/Microsoft.OperationalInsights/workspaces/warden"
  }
}

mock_resource "azurerm_application_insights" {
  override_during = plan
  defaults = {
    id                = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden/providers/Microsoft.Insights/components/warden"
    connection_string = "InstrumentationKey=0"
  }
}

mock_resource "azurerm_monitor_action_group" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden/providers/Microsoft.Insights/actionGroups/warden"
  }
}

mock_resource "azurerm_linux_virtual_machine_scale_set" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Compute/virtualMachineScaleSets/linux"
  }
}

mock_resource "azurerm_windows_virtual_machine_scale_set" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Compute/virtualMachineScaleSets/windows"
  }
}

mock_resource "azurerm_kubernetes_cluster_node_pool" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.ContainerService/managedClusters/main/agentPools/work"
  }
}

mock_resource "azurerm_service_fabric_managed_cluster" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.ServiceFabric/managedClusters/warden"
  }
}

mock_resource "azurerm_availability_set" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Compute/availabilitySets/workers"
  }
}

mock_resource "azurerm_network_interface" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Network/networkInterfaces/worker"
  }
}

mock_resource "azurerm_lb" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Network/loadBalancers/shop"
  }
}

mock_resource "azurerm_lb_backend_address_pool" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Network/loadBalancers/shop/backendAddressPools/web"
  }
}

mock_resource "azurerm_lb_probe" {
  override_during = plan
  defaults = {
    id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Network/loadBalancers/shop/probes/web"
  }
}
