"""Modules, and the layers and activations that are built on them."""
