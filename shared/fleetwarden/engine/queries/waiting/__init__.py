"""Waiting for a pool's size, or for a request's effect, by reading the store again and again."""
