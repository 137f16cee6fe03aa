"""Checking the rules against finite differences."""

from autograd.transforms.checking.gradcheck import gradcheck

__all__ = ["gradcheck"]
