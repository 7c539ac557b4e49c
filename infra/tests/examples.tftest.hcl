# Plans each example against a mock. tests/infra/test_terraform.py reads the fleet.yaml that results.
mock_provider "azurerm" {
  source = "./tests/azure"
}

variables {
  name           = "warden"
  location       = "westeurope"
  alert_emails   = ["sre@example.com"]
  admin_password = "Not-a-real-one-1"
  ssh_public_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
  subnet_id      = "/subscriptions/hub/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/hub/subnets/vms"
}

run "existing-pools" {
  command = plan

  module {
    source = "./examples/existing-pools"
  }

  variables {
    resource_groups = { shop = "observe" }
    fleet_file      = "../fleet.example.yaml"
    signal_scopes   = { orders = "/subscriptions/hub/resourceGroups/bus/providers/Microsoft.ServiceBus/namespaces/orders" }
  }
}

run "scale-sets" {
  command = plan

  module {
    source = "./examples/scale-sets"
  }
}

run "service" {
  command = plan

  module {
    source = "./examples/service"
  }

  override_resource {
    target          = azurerm_linux_virtual_machine_scale_set.member["spot-1"]
    override_during = plan
    values          = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Compute/virtualMachineScaleSets/shop-spot-1" }
  }

  override_resource {
    target          = azurerm_linux_virtual_machine_scale_set.member["spot-2"]
    override_during = plan
    values          = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Compute/virtualMachineScaleSets/shop-spot-2" }
  }

  override_resource {
    target          = azurerm_linux_virtual_machine_scale_set.member["spot-3"]
    override_during = plan
    values          = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Compute/virtualMachineScaleSets/shop-spot-3" }
  }

  override_resource {
    target          = azurerm_linux_virtual_machine_scale_set.member["regular"]
    override_during = plan
    values          = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.Compute/virtualMachineScaleSets/shop-regular" }
  }
}

run "aks" {
  command = plan

  module {
    source = "./examples/aks"
  }

  variables {
    cluster_id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/warden-pools/providers/Microsoft.ContainerService/managedClusters/main"
  }
}

run "service-fabric" {
  command = plan

  module {
    source = "./examples/service-fabric"
  }

  variables {
    client_thumbprint = "0000000000000000000000000000000000000000"
    cluster_guid      = "00000000-0000-0000-0000-000000000006"
  }
}

run "devops" {
  command = plan

  module {
    source = "./examples/devops"
  }

  variables {
    pool_url = "https://dev.azure.com/shop/_settings/agentpools?poolId=12"
  }
}

run "vms" {
  command = plan

  module {
    source = "./examples/vms"
  }
}
