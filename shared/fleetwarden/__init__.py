"""Keeps pools of Azure VMs the right size, and says why."""
