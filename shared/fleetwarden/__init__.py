"""Keeps pools of Azure VMs the right size and healthy, and says why."""
