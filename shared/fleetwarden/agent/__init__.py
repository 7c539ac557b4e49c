"""What users copy into their VMs. The app imports none of it."""
