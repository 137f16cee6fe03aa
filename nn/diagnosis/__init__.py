"""Saying why a network won't learn."""
