"""A constant sparse matrix times a Tensor, for `adapt`."""

from scipy import sparse

from autograd.engine.dispatch import FUNCTIONS, UnsupportedOption, implements
from autograd.graph import Array
from autograd.tensor import Primitive

_product: Primitive = Primitive(
    lambda x, matrix: matrix @ x, lambda g, out, x, matrix: _product(g, matrix=matrix.T), name="sparse_matmul"
)


@implements(sparse.csr_array.__matmul__, sparse.coo_array.dot)
def matmul(matrix: Array, x: Array) -> Array:
    if matrix.ndim != 2 or x.ndim not in (1, 2):
        raise UnsupportedOption(f"shapes {matrix.shape} and {x.shape}")
    return _product(x, matrix=matrix.tocsr(copy=True))  # a copy, since the user may write to theirs later


FUNCTIONS[sparse.csr_array.__rmatmul__] = lambda matrix, x: matmul(matrix.T, x.T).T
FUNCTIONS[sparse.csr_matrix.__mul__] = matmul
FUNCTIONS[sparse.csr_matrix.__rmul__] = FUNCTIONS[sparse.csr_array.__rmatmul__]
