"""The ops, a family to a file. Importing a family enters its functions in the dispatch table."""

from autograd.ops import assignment, constants, elementwise, indexing, products, reductions, shapes

__all__ = ["assignment", "constants", "elementwise", "indexing", "products", "reductions", "shapes"]
