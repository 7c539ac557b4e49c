resource "azurerm_lb" "this" {
  name                = "shop"
  resource_group_name = azurerm_resource_group.pools.name
  location            = var.location
  sku                 = "Standard"

  frontend_ip_configuration {
    name      = "private"
    subnet_id = var.subnet_id
    zones     = ["1", "2", "3"]
  }
}

# Every member joins this one pool, so traffic follows the VMs wherever they are bought.
resource "azurerm_lb_backend_address_pool" "web" {
  name            = "web"
  loadbalancer_id = azurerm_lb.this.id
}

# An eviction gives 30 seconds at best, so the probe must be quick to notice.
resource "azurerm_lb_probe" "web" {
  name                = "web"
  loadbalancer_id     = azurerm_lb.this.id
  protocol            = "Http"
  port                = 80
  request_path        = "/"
  interval_in_seconds = 5
}

resource "azurerm_lb_rule" "web" {
  name                           = "web"
  loadbalancer_id                = azurerm_lb.this.id
  frontend_ip_configuration_name = "private"
  protocol                       = "Tcp"
  frontend_port                  = 80
  backend_port                   = 80
  backend_address_pool_ids       = [azurerm_lb_backend_address_pool.web.id]
  probe_id                       = azurerm_lb_probe.web.id
}
