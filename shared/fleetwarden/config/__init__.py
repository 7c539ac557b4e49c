"""Reads fleet.yaml, messages, traces and autoscale settings, and writes a first fleet.yaml."""
