"""Ops for SciPy's functions. SciPy is no dependency: each module is loaded only once its half of SciPy is in use."""
