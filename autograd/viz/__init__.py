"""Seeing the backward pass, and finding where it goes wrong."""

from autograd.viz.debugging import debug
from autograd.viz.explanation import BackwardPass, explain
from autograd.viz.page import Page

__all__ = ["BackwardPass", "Page", "debug", "explain"]
