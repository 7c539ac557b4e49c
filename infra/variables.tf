variable "name" {
  description = "Names the resource group, the app and all else. It must be unique across Azure."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9]{2}(-?[a-z0-9])+$", var.name)) && length(var.name) <= 24
    error_message = "The name takes 4 to 24 lower-case letters, digits and single hyphens. It starts with a letter, and has no hyphen in its first three characters or at its end."
  }
}

variable "location" {
  description = "A region that offers Flex Consumption. Pools can be in any region."
  type        = string
}

variable "fleet" {
  description = "The text of fleet.yaml."
  type        = string

  validation {
    condition     = trimspace(var.fleet) != "" && !can(regex("^[^\\n:]+\\.ya?ml$", var.fleet))
    error_message = "Give the text of fleet.yaml, such as file(\"fleet.yaml\"), not its path."
  }
}

variable "resource_groups" {
  description = "The role, observe or operate, for each group that holds pools or a service's members: by name, or by id if it is in another subscription."
  type        = map(string)

  validation {
    condition     = alltrue([for role in var.resource_groups : contains(["observe", "operate"], role)])
    error_message = "Each group's role is observe or operate."
  }

  validation {
    condition     = alltrue([for group in keys(var.resource_groups) : can(regex("(?i)^(/subscriptions/[^/]+/resourceGroups/)?[^/\\s]+$", group))])
    error_message = "Each key is a resource group's name, or /subscriptions/<id>/resourceGroups/<name>."
  }
}

variable "alert_emails" {
  description = "Who is told when the app is dead or a message is lost."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = length(var.alert_emails) + length(var.action_group_ids) > 0
    error_message = "The alerts must reach someone: set alert_emails or action_group_ids."
  }

  validation {
    condition     = min(1, length(var.alert_emails)) + length(var.action_group_ids) <= 5
    error_message = "An alert takes at most five action groups, and alert_emails makes one."
  }
}

variable "action_group_ids" {
  description = "Action groups of your own for the alerts."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "runbook_url" {
  description = "Where your copy of docs/runbook.md can be read. Each alert links to its entry."
  type        = string
  default     = "docs/runbook.md"
  nullable    = false
}

variable "notify_secret" {
  description = "The Key Vault secret that holds the webhook URL for notifications. The vault must use Azure RBAC."
  type        = object({ vault_id = string, name = string })
  default     = null
}

variable "operators" {
  description = "Object ids, by any label, of those who may change fleet.yaml, read state and send requests. Whoever runs Terraform must be among them, and is the default."
  type        = map(string)
  default     = null
}

variable "vm_principal_ids" {
  description = "Identities of VMs that run the agent, by any label. They may send to the events queue."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "subnet_id" {
  description = "A subnet delegated to Microsoft.App/environments, from which the app reaches probes, drain hooks and private clusters."
  type        = string
  default     = null
}

variable "always_ready" {
  description = "Keeps a billed instance ready for requests, one for events and, if it is on, one for Event Grid. Without them, a message can wait two minutes."
  type        = bool
  default     = true
  nullable    = false
}

variable "event_grid" {
  description = "Routes the subscription's scheduled events to a queue that VMs cannot send to. An Azure preview."
  type        = bool
  default     = false
  nullable    = false
}

variable "flexible_groups" {
  description = "Keys of resource_groups that hold Flexible scale sets. Once operated, VMs there can be created and deleted."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = length(setsubtract(var.flexible_groups, keys(var.resource_groups))) == 0
    error_message = "Each of flexible_groups must be a key of resource_groups."
  }
}

variable "join_scopes" {
  description = "Subnets, load balancers, application gateways and security groups that new instances join, by any label."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for id in var.join_scopes : startswith(lower(id), "/subscriptions/")])
    error_message = "Each value is a resource id, which starts with /subscriptions/."
  }
}

variable "kubernetes_cluster_ids" {
  description = "AKS clusters whose user credential the app may fetch, by any label. Without Entra ID, that credential is an administrator's."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for id in var.kubernetes_cluster_ids : startswith(lower(id), "/subscriptions/")])
    error_message = "Each value is a resource id, which starts with /subscriptions/."
  }
}

variable "service_fabric_cluster_guids" {
  description = "The clusterId of each managed cluster in this subscription, by any label. Its SFC_ group is only observed."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for id in var.service_fabric_cluster_guids : can(regex("(?i)^[0-9a-f-]+$", id))])
    error_message = "Each value is a cluster's properties.clusterId: a GUID, with no SFC_ before it."
  }
}

variable "signal_scopes" {
  description = "Service Bus namespaces and storage accounts outside resource_groups whose queues are signals, by any label."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for id in var.signal_scopes : startswith(lower(id), "/subscriptions/")])
    error_message = "Each value is a resource id, which starts with /subscriptions/."
  }
}

variable "workspace_ids" {
  description = "Resource ids of Log Analytics workspaces that signals query, by any label."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for id in var.workspace_ids : startswith(lower(id), "/subscriptions/")])
    error_message = "Each value is a resource id, which starts with /subscriptions/, and not the workspace id that fleet.yaml has."
  }
}

variable "monitor_workspace_ids" {
  description = "Resource ids of Azure Monitor workspaces that Prometheus signals query, by any label."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for id in var.monitor_workspace_ids : startswith(lower(id), "/subscriptions/")])
    error_message = "Each value is a resource id, which starts with /subscriptions/, and not the query endpoint that fleet.yaml has."
  }
}

variable "reply_queues" {
  description = "Queues to create for the outcomes of requests."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = length(setintersection([for name in var.reply_queues : lower(name)], ["fleetwarden-requests", "fleetwarden-events", "fleetwarden-event-grid", "fleetwarden-batches", "fleetwarden-rejected"])) == 0
    error_message = "A reply queue cannot be one of the app's own five."
  }
}

variable "storage_replication" {
  description = "LRS, or ZRS in a region with zones."
  type        = string
  default     = "LRS"
  nullable    = false
}

variable "app_settings" {
  description = "More app settings. They cannot replace the module's own."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "tags" {
  description = "Tags for every resource."
  type        = map(string)
  default     = {}
  nullable    = false
}
