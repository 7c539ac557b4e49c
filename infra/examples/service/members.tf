locals {
  # A write of capacity cannot name a zone, so each Spot zone has a scale set of its own.
  # The regular one is of another family, in case the Spot size runs out at both priorities.
  members = {
    spot-1  = { spot = true, size = "Standard_D2s_v5", zones = ["1"] }
    spot-2  = { spot = true, size = "Standard_D2s_v5", zones = ["2"] }
    spot-3  = { spot = true, size = "Standard_D2s_v5", zones = ["3"] }
    regular = { spot = false, size = "Standard_D2as_v5", zones = ["1", "2", "3"] }
  }
}

module "agent" {
  source = "../../modules/agent"

  service_bus_url = module.fleetwarden.service_bus_url
  client_id       = azurerm_user_assigned_identity.vms.client_id

  hook = <<-EOT
    #!/bin/sh
    # Fail the load balancer's probe and finish open requests here, within 30 seconds.
    logger "draining for $FLEETWARDEN_EVENT_TYPE"
  EOT
}

resource "azurerm_linux_virtual_machine_scale_set" "member" {
  for_each = local.members

  name                   = "shop-${each.key}"
  resource_group_name    = azurerm_resource_group.pools.name
  location               = var.location
  sku                    = each.value.size
  zones                  = each.value.zones
  instances              = each.value.spot ? 1 : 2
  overprovision          = false
  single_placement_group = false
  admin_username         = "azureuser"
  custom_data            = module.agent.linux_custom_data

  # No spot_restore block: fleetwarden replaces evicted VMs, and goes back to Spot by itself.
  priority        = each.value.spot ? "Spot" : "Regular"
  eviction_policy = each.value.spot ? "Delete" : null

  admin_ssh_key {
    username   = "azureuser"
    public_key = var.ssh_public_key
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = "latest"
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "StandardSSD_LRS"
  }

  network_interface {
    name    = "primary"
    primary = true

    ip_configuration {
      name                                   = "primary"
      primary                                = true
      subnet_id                              = var.subnet_id
      load_balancer_backend_address_pool_ids = [azurerm_lb_backend_address_pool.web.id]
    }
  }

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.vms.id]
  }

  # Stands in for your own app.
  extension {
    name                 = "app"
    publisher            = "Microsoft.Azure.Extensions"
    type                 = "CustomScript"
    type_handler_version = "2.1"
    settings             = jsonencode({ commandToExecute = "cloud-init status --wait; apt-get update && apt-get install -y nginx" })
  }

  # With this, an old VM goes only once the new one answers.
  extension {
    name                       = "health"
    publisher                  = "Microsoft.ManagedServices"
    type                       = "ApplicationHealthLinux"
    type_handler_version       = "1.0"
    settings                   = jsonencode({ protocol = "http", port = 80, requestPath = "/" })
    provision_after_extensions = ["app"]
  }

  # A Spot set can have none.
  dynamic "termination_notification" {
    for_each = each.value.spot ? [] : ["PT10M"]

    content {
      enabled = true
      timeout = termination_notification.value
    }
  }

  lifecycle {
    ignore_changes = [instances]
  }

  depends_on = [azurerm_lb_rule.web]
}
