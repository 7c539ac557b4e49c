terraform {
  required_version = ">= 1.11"

  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.74"
    }
  }
}

provider "azurerm" {
  storage_use_azuread = true

  features {
    # Otherwise a new agent or hook makes Terraform reimage every instance, with no drain.
    virtual_machine_scale_set {
      reimage_on_manual_upgrade    = false
      roll_instances_when_required = false
    }
  }
}

variable "name" {
  description = "The app's name, unique across Azure."
  type        = string
}

variable "location" {
  description = "A region that offers Flex Consumption, and has three availability zones."
  type        = string
}

variable "alert_emails" {
  description = "Who is told when the app is dead."
  type        = list(string)
}
