"""Turn each instruction into nodes. What has no native form stays a call of NumPy, in its place among them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

import numpy as np

from autograd.graph import Array
from autograd.jit.native import arithmetic
from autograd.jit.native.building import BOOL, Unsupported
from autograd.jit.native.nodes import Node, Ref, dense_strides
from autograd.jit.native.pieces import PieceBuilder
from autograd.ops.arguments import axes_of
from autograd.ops.indexing import add_at, pieces_of, scatter
from autograd.ops.joining import places_in_concatenation
from autograd.ops.reductions import quick_sum
from autograd.program.program import Instruction, Program, Var, guard

SMALL_PRODUCT = 2048  # multiplications. Below this, calling BLAS costs more than it saves
SLAB = 1 << 18  # multiplications. Up to this, BLAS keeps to one thread
REDUCTIONS: dict[object, np.ufunc] = {
    np.sum: np.add,
    quick_sum.like: np.add,
    np.count_nonzero: np.add,
    np.prod: np.multiply,
}
REDUCTIONS |= {np.max: np.maximum, np.min: np.minimum, np.any: np.logical_or, np.all: np.logical_and}


class Lowering(PieceBuilder):
    def __init__(self, program: Program, exact: bool) -> None:
        """With `exact`, nothing is added up in another order than NumPy's."""
        super().__init__()
        self.exact = exact
        self.refs: dict[Var, Ref] = {}
        self.outside: dict[Var, Node] = {}  # the variables that Python has
        self.views: dict[Var, Instruction] = {}
        for step in program.instructions:
            try:
                if not all(map(is_native, (step.out, *step.reads))):
                    raise Unsupported
                self.refs[step.out] = self.lower(step)
            except Unsupported:
                self.leave_to_numpy(step)

    # Between Python and native code.

    def ref(self, x: Array, dtype: np.dtype | None = None) -> Ref:
        if not isinstance(x, Var):
            if dtype is None or type(x) not in (bool, int, float) or (type(x) is int and not _fits(x, dtype)):
                raise Unsupported
            return self.number(x, dtype)
        if x not in self.refs:
            flat = np.asarray(x.value).reshape(-1) if x.source == "constant" else None
            if flat is not None and all(part.tobytes() == flat[:1].tobytes() * len(part) for part in (flat[:8], flat)):
                self.refs[x] = self.number(flat[0], x.dtype).broadcast(x.shape)
            else:
                self.refs[x] = self.outer_node(x, "memory").whole()
        return self.refs[x] if dtype is None else self.cast(self.refs[x], dtype)

    def outer_node(self, var: Var, kind: str, step: Instruction | None = None, args: Sequence[Ref] = ()) -> Node:
        is_array = is_native(var)
        node = self.outside[var] = self.add(
            Node(kind, var.shape if is_array else (), var.dtype if is_array else BOOL, step, args)
        )
        node.is_outside, node.strides = True, var.value.strides if is_array else ()
        if kind == "python" and is_array:  # the emitter sees to that
            node.strides = np.empty_like(var.value).strides
        if var.source in ("constant", "state"):
            node.array = np.asarray(var.value)
        return node

    def for_python(self, var: Var) -> list[Ref]:
        """See to it that Python has `var`."""
        if var not in self.outside and var in self.views:
            self.leave_to_numpy(self.views[var])
        elif var not in self.outside and var.source == "computed":
            self.outside[var] = self.own_copy(self.refs[var], var)
            self.outside[var].is_outside = True
        return [self.outside[var].whole()] if var in self.outside else []

    def leave_to_numpy(self, step: Instruction) -> None:
        needs = [ref for var in step.reads for ref in self.for_python(var)]
        node = self.outer_node(step.out, "python", step, needs)
        self.refs.setdefault(step.out, node.whole())

    def own_copy(self, ref: Ref, like: Var) -> Node:
        """A node that holds just these numbers, laid out as in eager code, and that has no other job."""
        node, strides = ref.node, dense_strides(like.shape, like.dtype.itemsize, like.axis_order[0])
        is_free = node.kind not in ("number", "python") and node.owner is node and not node.is_outside
        if not (is_free and ref == node.whole() and ref.lies_as(strides)):
            node = self.add(Node("map", ref.shape, node.dtype, None, [ref]))
        node.is_stored, node.strides = True, strides
        return node

    # Instructions.

    def lower(self, step: Instruction) -> Ref:
        first, (order, _) = len(self.nodes), step.out.axis_order
        ref = self._lower(step)
        for node in self.nodes[first:] if order != tuple(range(len(order))) else ():
            if node.kind in ("map", "reduce") and node.shape == ref.shape and not node.is_stored:
                node.strides = dense_strides(node.shape, node.dtype.itemsize, order)  # as eager code has it
        return ref

    def _lower(self, step: Instruction) -> Ref:
        op, like, args, options, out = step.op, step.like, step.args, step.kwargs, step.out
        if op is guard:
            return self.add(
                Node(
                    "guard",
                    (),
                    BOOL,
                    None,
                    [self.apply(np.equal, self.ref(args[0]), self.ref(args[1], args[0].dtype), dtype=BOOL)],
                )
            ).whole()
        if step.is_view:
            return self.view(step)
        if not op.is_plain:
            raise Unsupported
        if step.is_ufunc:
            return self.ufunc(step)
        if like in (np.astype, np.copy):
            return self.ref(args[0], out.dtype)
        if like is np.where:
            return self.where(self.ref(args[0]), *[self.ref(x, out.dtype) for x in args[1:]])
        if like is np.clip and out.dtype.kind == "f":
            result, bounds = self.ref(args[0], out.dtype), [self.ref(x, out.dtype) for x in args[1:]]
            for name, bound in zip(("clip from below", "clip from above"), bounds, strict=True):
                template = arithmetic.extreme(name, out.dtype, not any(x.shape for x in bounds))
                result = self.apply(np.fmax if "below" in name else np.fmin, result, bound, template=template)
            return result
        if like in REDUCTIONS:
            return self.reduction(step)
        if like in (np.matmul, np.dot) and not self.exact and out.dtype.kind == "f":
            return self.product(args[0], args[1], out)
        if like in (np.concatenate, np.stack):
            axis, refs = options["axis"] % len(out.shape), [self.ref(x, out.dtype) for x in args]
            places = (
                [(*[slice(None)] * axis, i) for i in range(len(refs))]
                if like is np.stack
                else places_in_concatenation(refs, axis)
            )
            return self.filled(out, zip(refs, places, strict=True))
        if like is np.roll and len(options["axis"]) == len(options["shift"]) == 1:
            x, axis = self.ref(args[0]), options["axis"][0] % len(out.shape)
            before, cut = [slice(None)] * axis, options["shift"][0] % out.shape[axis]
            halves = [(slice(-cut, None), slice(cut)), (slice(-cut), slice(cut, None))] if cut else [(slice(None),) * 2]
            return self.filled(out, [(x.sliced([*before, source]), [*before, target]) for source, target in halves])
        if like is operator.setitem:
            return self.overlaid(out, self.ref(args[0]), [(self.ref(args[1], out.dtype), args[2:])], adding=False)
        if op in (scatter, add_at):
            pieces = [*pieces_of(args[op is add_at :], options["lengths"])]
            if any(values.dtype != out.dtype for values, _ in pieces if isinstance(values, Var)):
                raise Unsupported
            base = self.ref(args[0]) if op is add_at else self.number(0, out.dtype).broadcast(out.shape)
            return self.overlaid(
                out, base, [(self.ref(values, out.dtype), index) for values, index in pieces], adding=True
            )
        raise Unsupported

    def view(self, step: Instruction) -> Ref:
        x, shape = self.ref(step.args[0]), step.out.shape
        if step.like is operator.getitem:
            x = x.sliced(step.args[1:])
            if x.node.kind == "memory" and not x.node.owner.is_outside and math.prod(shape) * 8 < x.node.size:
                return self.stored(
                    self.add(Node("map", shape, x.node.dtype, None, [x])).whole()
                )  # so that it can be written over
        elif step.like is np.transpose:
            x = x.transposed(step.kwargs["axes"] or range(len(shape))[::-1])
        elif step.like is np.broadcast_to:
            x = x.broadcast(shape)
        elif x.node.kind == "number":
            x = Ref(x.node, (), shape)
        else:
            x = x.split(shape) or self.joined(x, shape)
        if step.aliases:  # then NumPy can take it again for nothing
            self.views[step.out] = step
        return x

    def ufunc(self, step: Instruction) -> Ref:
        f, dtypes, dtype = step.like, step.loop_dtypes, step.out.dtype
        if len(set(dtypes)) > 1 or not arithmetic.is_supported(dtypes[0]):
            raise Unsupported
        x, *rest = args = [self._by_columns(self.ref(x, dtypes[0]), step.out) for x in step.args]
        zero, one, is_float = self.number(0, dtypes[0]), self.number(1, dtypes[0]), dtypes[0].kind == "f"
        if f is np.positive:
            return x
        if f is np.square:
            return self.apply(np.multiply, x, x)
        if f in (np.invert, np.logical_not) and dtypes[0] == BOOL:
            return self.apply(np.logical_xor, x, one)
        if f is np.negative and not is_float:
            return self.apply(np.subtract, zero, x)
        if f in (np.isinf, np.isfinite) and is_float:
            test = np.equal if f is np.isinf else np.less
            return self.apply(test, self.apply(np.absolute, x), self.number(np.inf, dtypes[0]), dtype=BOOL)
        if f is np.sign and is_float:
            flat = self.apply(np.absolute, x)  # 0 for either zero, and NaN for NaN
            below = self.where(self.apply(np.less, x, zero, dtype=BOOL), self.number(-1, dtype), flat)
            return self.where(self.apply(np.greater, x, zero, dtype=BOOL), one, below)
        n = rest[0].node.op if f is np.power and is_float and rest[0].node.kind == "number" and not self.exact else 0
        if (f is np.reciprocal and is_float) or n in range(-16, 0):
            return self.raised(self.apply(np.divide, one, x), int(-n or 1)).broadcast(step.out.shape)
        if n in range(1, 17):
            return self.raised(x, int(n)).broadcast(step.out.shape)
        try:
            return self.apply(f, *args, dtype=dtype)
        except Unsupported:
            if not is_float or (
                self.exact and not step.out.shape
            ):  # Python's arithmetic on one number is not NumPy's loop
                raise
        strides = dense_strides(step.out.shape, dtypes[0].itemsize, step.out.axis_order[0])
        if step.out.shape:
            args = [self.stored(x) if not x.shape else self.stored(x.broadcast(step.out.shape), strides) for x in args]
        node = self.add(Node("loop", step.out.shape, dtype, f, args))
        node.strides = dense_strides(node.shape, dtype.itemsize, step.out.axis_order[0])
        return node.whole()

    def _by_columns(self, x: Ref, out: Var) -> Ref:
        """Points that are each paired with many others: vectors load best from a row for each coordinate."""
        size = math.prod(x.shape)
        if not (len(x.shape) > 1 and 1 < x.shape[-1] < 8 and x.shape[-2] >= 8 and 8 * size <= out.value.size > 4096):
            return x
        return self.stored(x, dense_strides(x.shape, x.node.dtype.itemsize, range(len(x.shape))[::-1]))

    def reduction(self, step: Instruction) -> Ref:
        (x, *rest), function, out = step.args, REDUCTIONS[step.like], step.out
        if (
            len(rest) > 1
            or step.kwargs.keys() - {"axis", "keepdims"}
            or (self.exact and out.dtype.kind == "f" and function in (np.add, np.multiply))
        ):
            raise Unsupported
        ref = self.ref(x, BOOL) if step.like is np.count_nonzero else self.ref(x)
        axes = axes_of(x.value, rest[0] if rest else step.kwargs.get("axis")) if x.shape else ()
        return self.reduce(function, self.cast(ref, out.dtype), sorted(axes)).divided(out.shape)

    def product(self, left: Var, right: Var, out: Var) -> Ref:
        a, b = self.ref(left, out.dtype), self.ref(right, out.dtype)
        a, b = a if len(a.shape) > 1 else a.sliced([None]), b if len(b.shape) > 1 else b.sliced([..., None])
        (rows, inner), columns = a.shape[-2:], b.shape[-1]
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if min(rows, inner, columns) == 1 or rows * inner * columns <= SMALL_PRODUCT:
            terms = self.apply(np.multiply, a.sliced([..., None]), b.sliced([..., None, slice(None), slice(None)]))
            return self.reduce(np.add, terms, [len(batch) + 1]).divided(out.shape)
        if len(batch) > 2:
            raise Unsupported
        a, b = self._for_blas(a), self._for_blas(b)
        # A long, thin product is done as many small ones. They fuse with their neighbours, and BLAS starts no threads.
        if not batch and (size := _slab(rows, inner * columns)):
            slabs = self.blas(a.divided((rows // size, size, inner)), b)
            return self.joined(slabs, out.shape)
        if not batch and (size := _slab(inner, rows * columns)):
            left_slabs = a.divided((rows, inner // size, size)).transposed((1, 0, 2))
            return self.reduce(np.add, self.blas(left_slabs, b.divided((inner // size, size, columns))), [0])
        return self.blas(a, b)

    def blas(self, a: Ref, b: Ref) -> Ref:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        args = [x.broadcast((*batch, *x.shape[-2:])) for x in (a, b)]
        return self.add(Node("loop", (*batch, a.shape[-2], b.shape[-1]), a.node.dtype, np.matmul, args)).whole()

    def _for_blas(self, x: Ref) -> Ref:
        """BLAS needs each matrix's rows, or else its columns, to be unbroken."""
        (rows, columns), (down, across), itemsize = x.shape[-2:], x.strides()[-2:], x.node.dtype.itemsize
        is_fit = (across == itemsize and down >= columns * itemsize) or (down == itemsize and across >= rows * itemsize)
        return self.stored(x, None if is_fit else dense_strides(x.shape, itemsize))


def is_native(var: Var) -> bool:
    return isinstance(var.value, np.ndarray | np.generic) and var.value.size > 0 and arithmetic.is_supported(var.dtype)


def _slab(length: int, each: int) -> int:
    """How much of an axis to take at once, if it can be cut evenly into products of a good size."""
    sizes = [size for size in range(32, min(SLAB // each, length // 8) + 1) if length % size == 0]
    return max(sizes, default=0) if length * each > 4 * SLAB else 0


def _fits(x: int, dtype: np.dtype) -> bool:
    return abs(x) < 2**63 if dtype.kind in "fb" else np.iinfo(dtype).min <= x <= np.iinfo(dtype).max
