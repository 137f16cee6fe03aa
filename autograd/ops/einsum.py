"""`einsum`, as a series of contractions of two arrays, each of them one matrix product."""

import functools
import itertools
import math
import operator
import string

import numpy as np

from autograd.engine.buffering import outer_products
from autograd.engine.dispatch import implements
from autograd.engine.sums import long_product, wide_sum
from autograd.engine.views import view
from autograd.graph import Array
from autograd.ops.arguments import Casting, DType, Shape, as_array, as_dtype, refuse
from autograd.ops.indexing import gather
from autograd.ops.shapes import permuted, shaped
from autograd.tensor import Primitive

Labels = tuple[int, ...]  # one for each axis: a letter's code, or under an ellipsis the negative position
Term = tuple[Array, Labels]

LETTERS = string.ascii_uppercase + string.ascii_lowercase  # what the numbers of the sublist form stand for


@functools.lru_cache(maxsize=256)
def _as_matmul(a: Shape, b: Shape, left: Labels, right: Labels, kept: Labels) -> tuple[Shape, ...]:
    """The axis order and the shape that make a stack of matrices of each operand, and those that undo it."""
    size = dict(zip(left + right, a + b, strict=True))
    batch = [i for i in kept if i in left and i in right]
    rows, columns = [i for i in kept if i not in right], [i for i in kept if i not in left]
    summed, result = [i for i in left if i not in kept], batch + rows + columns

    def stacked(*groups: list[int]) -> Shape:
        return (*[size[i] for i in batch], *[math.prod(size[i] for i in group) for group in groups])

    return (
        tuple(map(left.index, batch + rows + summed)),
        stacked(rows, summed),
        tuple(map(right.index, batch + summed + columns)),
        stacked(summed, columns),
        tuple(map(result.index, kept)),
        tuple(size[i] for i in result),
    )


def _contract(a: Array, b: Array, left: Labels, right: Labels, kept: Labels) -> Array:
    a_axes, a_shape, b_axes, b_shape, axes, shape = _as_matmul(a.shape, b.shape, left, right, kept)
    a, b = a.transpose(a_axes).reshape(a_shape), b.transpose(b_axes).reshape(b_shape)
    if a_shape[-1] == 1:
        product = outer_products(a, b)
    else:
        product = long_product(a, b) if 1 in (a_shape[-2], b_shape[-1]) else a @ b
    return product.reshape(shape).transpose(axes) if shape else product[0, 0]


# Each label is in at least two of `left`, `right` and `kept`, so each rule is a contraction too.
contract: Primitive = Primitive(
    _contract,
    lambda g, out, a, b, left, right, kept: contract(g, b, left=kept, right=right, kept=left),
    lambda g, out, a, b, left, right, kept: contract(a, g, left=left, right=kept, kept=right),
    like=np.einsum,
    inline=True,
)


def _labels(term: str, covered: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    return (*map(ord, before), *range(-covered if ellipsis else 0, 0), *map(ord, after))


@functools.lru_cache(maxsize=256)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[Labels], Labels, dict[int, int]]:
    """The labels of each operand, those of the result, and the size of each label."""
    np.einsum(subscripts, *[np.zeros((1,) * len(shape)) for shape in shapes])  # NumPy checks the syntax
    terms, arrow, result = subscripts.replace(" ", "").partition("->")
    inputs, size = [], dict[int, int]()
    for term, shape in zip(terms.split(","), shapes, strict=True):
        inputs.append(_labels(term, len(shape) - len(term) + 3))
        own: dict[int, int] = {}
        for label, n in zip(inputs[-1], shape, strict=True):
            known = size.get(label, 1)
            if own.setdefault(label, n) != n or (n != known and 1 not in (n, known)):
                axis = repr(chr(label)) if label > 0 else "an axis under '...'"
                raise ValueError(f"einsum {subscripts!r} of shapes {shapes}: the sizes for {axis} must be equal.")
            size[label] = n if known == 1 else known
    if not arrow:
        result = "..." + "".join(letter for letter in LETTERS if terms.count(letter) == 1)
    return inputs, _labels(result, sum(label < 0 for label in size)), size


@functools.lru_cache(maxsize=256)
def _as_one_contraction(subscripts: str, shapes: tuple[Shape, ...]) -> dict[str, Labels] | None:
    """The options of `contract`, in the common case that it can do the whole job."""
    inputs, result, size = _parse(subscripts, shapes)
    if len(inputs) != 2 or any(len(set(labels)) < len(labels) for labels in inputs):
        return None
    left, right = inputs
    is_broadcast = tuple(size[i] for i in left + right) != shapes[0] + shapes[1]
    return (
        None
        if is_broadcast or (set(left) ^ set(right)) - set(result)
        else {"left": left, "right": right, "kept": result}
    )


def _simplified(x: Array, labels: Labels, size: dict[int, int]) -> Term:
    """Drop the axes that would be broadcast, and take the diagonal where a label is repeated."""
    labels = tuple(label for label, n in zip(labels, x.shape, strict=True) if n == size[label])
    x, distinct = shaped(x, tuple(size[label] for label in labels)), tuple(dict.fromkeys(labels))
    if distinct != labels:
        grid = np.indices([size[label] for label in distinct], sparse=True)
        x = gather(x, *[grid[distinct.index(label)] for label in labels])
    return x, distinct


def _summed(x: Array, labels: Labels, needed: Labels) -> Term:
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    x = as_dtype(wide_sum(x, axes), x.dtype if x.dtype.kind in "fc" else None) if axes else x
    return x, tuple(label for label in labels if label in needed)


def _contract_a_pair(terms: list[Term], result: Labels, size: dict[int, int]) -> list[Term]:
    """Replace two terms by their contraction, choosing the two that shrink the problem most."""

    def kept_by(pair: tuple[int, ...]) -> Labels:
        others = [labels for k, (_, labels) in enumerate(terms) if k not in pair]
        own = terms[pair[0]][1] + terms[pair[1]][1]
        return tuple(i for i in dict.fromkeys(itertools.chain(result, *others)) if i in own)

    def growth(pair: tuple[int, ...]) -> int:
        return math.prod(size[i] for i in kept_by(pair)) - sum(terms[k][0].size for k in pair)

    pair = min(itertools.combinations(range(len(terms)), 2), key=growth) if len(terms) > 2 else (0, 1)
    first, second, kept = terms[pair[0]], terms[pair[1]], kept_by(pair)
    (a, left), (b, right) = _summed(*first, kept + second[1]), _summed(*second, kept + first[1])
    rest = [term for k, term in enumerate(terms) if k not in pair]
    return [*rest, (contract(a, b, left=left, right=right, kept=kept), kept)]


def _from_sublists(operands: tuple) -> tuple:
    def spell(sublist: list) -> str:
        if any(i is not ... and not 0 <= i < len(LETTERS) for i in sublist):
            raise ValueError(f"einsum's subscripts must be from 0 to {len(LETTERS) - 1}, not {sublist}.")
        return "".join("..." if i is ... else LETTERS[operator.index(i)] for i in sublist)

    result = "->" + spell(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(spell, operands[1::2])) + result, *operands[:-1:2]


@implements(np.einsum)
def einsum(
    *operands: Array,
    out: None = None,
    optimize: object = False,
    dtype: DType = None,
    order: str = "K",
    casting: Casting = "safe",
) -> Array:
    refuse(out=out)
    subscripts, *given = operands if isinstance(operands[0], str) else _from_sublists(operands)
    arrays = [as_array(x) for x in given]
    shapes = tuple([x.shape for x in arrays])
    if dtype is None and order == "K" and (options := _as_one_contraction(subscripts, shapes)):
        return contract(*arrays, **options)
    inputs, result, size = _parse(subscripts, shapes)
    if dtype is None:
        dtype = np.result_type(*[x.dtype for x in arrays])
    elif not all(np.can_cast(x.dtype, dtype, casting) for x in arrays):
        raise TypeError(f"einsum cannot cast its operands to {np.dtype(dtype)} with casting={casting!r}.")
    terms = [_simplified(as_dtype(x, dtype), labels, size) for x, labels in zip(arrays, inputs, strict=True)]
    while len(terms) > 1:
        terms = _contract_a_pair(terms, result, size)
    x, labels = _summed(*terms[0], result)
    x = as_dtype(permuted(x, tuple(map(labels.index, result))), dtype)
    if len(arrays) == 1 and len(result) == len(size) > 0 and dtype == arrays[0].dtype:  # nothing is summed
        return view(arrays[0], x[...] if x is arrays[0] else x, lambda base: np.einsum(subscripts, base))
    return x if order == "K" else x.copy(order)
