"""Reads what people write: fleet.yaml, requests and demand traces."""
