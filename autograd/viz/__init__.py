"""Seeing the backward pass, and finding where it goes wrong."""

from autograd.viz.debugging import debug
from autograd.viz.explanation import BackwardPass, explain

__all__ = ["BackwardPass", "debug", "explain"]
