# One service over three Spot scale sets and a regular one, behind one load balancer.

variable "subnet_id" {
  description = "For the VMs and the load balancer. It needs a way out to Service Bus and Ubuntu's packages, such as a NAT gateway."
  type        = string
}

variable "ssh_public_key" {
  description = "For the VMs."
  type        = string
}

resource "azurerm_resource_group" "pools" {
  name     = "${var.name}-pools"
  location = var.location
}

# Kept with the scale sets, so that removing fleetwarden leaves their model whole.
resource "azurerm_user_assigned_identity" "vms" {
  name                = "vms"
  resource_group_name = azurerm_resource_group.pools.name
  location            = var.location
}

module "fleetwarden" {
  source = "../.."

  name             = var.name
  location         = var.location
  alert_emails     = var.alert_emails
  resource_groups  = { (azurerm_resource_group.pools.name) = "operate" }
  join_scopes      = { vms = var.subnet_id, balancer = azurerm_lb.this.id }
  vm_principal_ids = { vms = azurerm_user_assigned_identity.vms.principal_id }

  fleet = templatefile("${path.module}/fleet.yaml", {
    ids = { for name, member in azurerm_linux_virtual_machine_scale_set.member : name => member.id }
  })
}

output "address" {
  description = "The load balancer's private address."
  value       = azurerm_lb.this.private_ip_address
}
