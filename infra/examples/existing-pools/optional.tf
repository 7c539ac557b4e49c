# The module's optional inputs, for terraform.tfvars. docs/reference/deployment.md describes them, and null
# leaves each at the module's default.

variable "action_group_ids" {
  type    = list(string)
  default = null
}

variable "runbook_url" {
  type    = string
  default = null
}

variable "notify_secret" {
  type    = object({ vault_id = string, name = string })
  default = null
}

variable "operators" {
  type    = map(string)
  default = null
}

variable "vm_principal_ids" {
  type    = map(string)
  default = null
}

variable "subnet_id" {
  type    = string
  default = null
}

variable "always_ready" {
  type    = bool
  default = null
}

variable "event_grid" {
  type    = bool
  default = null
}

variable "flexible_groups" {
  type    = set(string)
  default = null
}

variable "join_scopes" {
  type    = map(string)
  default = null
}

variable "kubernetes_cluster_ids" {
  type    = map(string)
  default = null
}

variable "service_fabric_cluster_guids" {
  type    = map(string)
  default = null
}

variable "signal_scopes" {
  type    = map(string)
  default = null
}

variable "workspace_ids" {
  type    = map(string)
  default = null
}

variable "monitor_workspace_ids" {
  type    = map(string)
  default = null
}

variable "reply_queues" {
  type    = set(string)
  default = null
}

variable "storage_replication" {
  type    = string
  default = null
}

variable "app_settings" {
  type    = map(string)
  default = null
}

variable "tags" {
  type    = map(string)
  default = null
}
