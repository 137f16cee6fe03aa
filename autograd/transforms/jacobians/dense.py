"""The rest of a Jacobian's backward pass, which carries its rows along a new first axis of every gradient."""

from __future__ import annotations

import numpy as np

from autograd.backward import Gradients, Parts
from autograd.engine.bundles import Bundle, OneOf, pick
from autograd.engine.cache import OUT, unread, values_of
from autograd.engine.inputs import as_tensor, as_tensors
from autograd.engine.ownership import claim
from autograd.engine.snapshots import blank
from autograd.engine.sums import Patch, add_into, unbroadcast, whole
from autograd.engine.traits import SMALL
from autograd.graph import Array, Node
from autograd.ops.batching import Call, batched, with_rows
from autograd.ops.einsum import contract
from autograd.ops.indexing import AddedAt, gather, is_basic
from autograd.ops.shapes import spread
from autograd.tensor import Tensor
from autograd.transforms.jacobians.layers import selected, written_out
from autograd.transforms.jacobians.sparse import Sparse
from autograd.transforms.vmap.rows import over_rows

ONE = np.float64(1)  # the factor of rows that have nothing put off


class Dense:
    """A backward pass that runs each rule for several `rows` at once. It starts from what the sparse one has left."""

    def __init__(self, start: Sparse, rows: range) -> None:
        self.start, self.left, self.totals = start, dict(start.left), Gradients()
        self.scaled: dict[Node, tuple[Array, Array]] = {}  # rows, and a factor that is still to multiply each of them
        self.rows, self.size, self.is_traced = rows, len(rows), start.is_traced

    def step(self, node: Node) -> None:
        """Send on whatever a node was sent. Take the nodes newest first, as a sweep does."""
        has_rows = node in self.totals or node in self.scaled
        if not ((has_rows or node in self.left) and (wanted := self.start.positions(node))):
            return
        out, args = as_tensors(node, tied=False) if self.is_traced else values_of(node)
        if self._can_put_off(node, wanted) and self._pull_factor(node, out, args, wanted):
            return
        if not has_rows and self._is_diagonal_times_matrix(node):
            pull, (_, g) = self._pull_diagonal, self.left[node].stacked()
        else:
            pull, g = self._pull, self.take(node)
        for i, part in pull(node, as_tensor(g) if self.is_traced else g, out, args, wanted):
            self._add(node.parents[i], part)

    def take(self, node: Node) -> Array:
        """All that a node was sent, with the rows along a first axis. None if it was sent nothing."""
        if node in self.scaled:
            self._multiply_out(node)
        if node in self.totals:
            self.totals[node] = whole(self.totals[node])
        if node in self.left:
            owners, g = self.left.pop(node).stacked()
            if self.is_traced:
                self._add(node, selected(owners, g, self.rows))
            else:
                total = claim(self.totals, node) if node in self.totals else None
                self.totals[node] = written_out(owners, g, self.rows, self.size == self.start.rows, total)
        return whole(self.totals.pop(node, None))

    def _add(self, node: Node, part: Array) -> None:
        if node in self.totals:
            add_into(self.totals, node, part)
        else:
            self.totals[node] = part

    def _can_put_off(self, node: Node, wanted: list[int]) -> bool:
        """Elementwise rules multiply each row by the same slopes. A chain of them need touch the rows only once."""
        op, out = node.op, node.out
        if not (op.elementwise and op.is_plain and self.size * out.size > SMALL) or self.is_traced:
            return False
        return all(x.shape == out.shape and x.dtype is ONE.dtype for x in (out, *[node.args[i] for i in wanted]))

    def _pull_factor(self, node: Node, out: Array, args: Array, wanted: list[int]) -> bool:
        """Run the rules on the factor alone. False if that over- or underflows, which the rows times it may not."""
        if node in self.totals or node in self.left:
            self.scaled[node] = self.take(node), ONE
        g, factor = self.scaled[node]
        sent: dict[Node, tuple[Array, Array]] = {}  # kept aside until all the rules have run
        try:
            with np.errstate(over="raise", under="raise"):
                for i, part in node.op.pull(factor, out, args, node.kwargs, wanted):
                    parent = node.parents[i]
                    rows, earlier = sent.get(parent) or self.scaled.get(parent, (None, None))
                    sent[parent] = g, (earlier + part if rows is g else part)
        except FloatingPointError:
            return False
        del self.scaled[node]
        for parent in sent:
            if parent in self.scaled and self.scaled[parent][0] is not g:  # a factor of other rows
                self._multiply_out(parent)
        self.scaled |= sent
        return True

    def _multiply_out(self, node: Node) -> None:
        g, factor = self.scaled.pop(node)
        self._add(node, g if factor is ONE else g * factor)

    def _is_diagonal_times_matrix(self, node: Node) -> bool:
        """Whether it is a constant matrix times a vector, and each row asks only about its own element of that."""
        if node.op.like not in (np.matmul, np.dot) or node.out.ndim != 1:
            return False
        only_a_vector_varies = [node.args[i].ndim for i in node.parents] == [1]
        return only_a_vector_varies and [*self.left[node].owners] == [id(self.start.diagonal)]

    def _pull_diagonal(self, node: Node, g: Array, out: Array, args: Array, wanted: list[int]) -> Parts:
        """Each output is made by one row of the matrix."""
        (i,), rows = wanted, slice(self.rows.start, self.rows.stop)
        part = g[0, rows, None] * (args[0] if i else args[1].T)[rows]
        yield i, self._fitted(part, part.shape, args[i], node)

    def _pull(self, node: Node, g: Array, out: Array, args: Array, wanted: list[int]) -> Parts:
        op = node.op
        if op is pick:
            yield 0, OneOf(g, node.kwargs["index"], Bundle(self._blank(x) for x in node.kwargs["blanks"]))
        elif (op.elementwise and op.is_plain) or op is spread:  # g broadcasts against the operands as they are
            for i, part in op.pull(g, out, args, node.kwargs, wanted):
                yield i, self._summed(part, args[i], node)
        elif op is gather and is_basic(args[1:]):  # the commonest by far, and so worth a short cut
            yield 0, AddedAt(g, (slice(None), *args[1:]), (self.size, *args[0].shape))
        else:
            for group in [wanted] if op.joint else [[i] for i in wanted]:
                yield from self._through_batched_op(node, g, out, args, group)

    def _through_batched_op(self, node: Node, g: Array, out: Array, args: Array, group: list[int]) -> Parts:
        """Had the arguments in `group` been the same for each row, the op's batched form would have made the output."""
        op, ignored = node.op, unread(node.op, group)
        marks = [i in group for i in range(len(args))]
        stretched = [
            x if not marks[i] else self._blank(x) if i in ignored else with_rows(x, self.size)
            for i, x in enumerate(args)
        ]
        if not (op.core or isinstance(out, tuple)) and (
            call := batched(Call(op, stretched, node.kwargs), marks, self.size)
        ):
            rows = self._blank(out) if OUT in ignored else with_rows(out, self.size)
            places = {call.places[i] if call.places else i: i for i in group}
            for place, part in call.op.pull(g, rows, call.args, call.kwargs, places):
                if call.op is contract and type(part) is np.ndarray:  # or all that follows would go in short runs
                    part = np.ascontiguousarray(part)
                yield places[place], self._fitted(part, call.args[place].shape, args[places[place]], node)
            return

        def one_row(*parts: Array) -> list[Array]:
            tensors = [*map(as_tensor, args)]
            pulled = op.pull(
                Bundle(parts) if isinstance(g, tuple) else parts[0], as_tensor(out), tensors, node.kwargs, group
            )
            return [whole(unbroadcast(part, args[i], node.op)) for i, part in pulled]

        parts = list(g) if isinstance(g, tuple) else [g]
        for i, part in zip(group, over_rows(one_row, parts, [True] * len(parts)), strict=True):
            yield i, part.numpy() if isinstance(part, Tensor) and not self.is_traced else part

    def _blank(self, x: Array) -> np.ndarray:
        return blank((self.size, *x.shape), x.dtype)

    def _summed(self, part: Array, arg: Array, node: Node) -> Array:
        """An elementwise rule's result, summed over what was broadcast in each row."""
        if part.shape[1:] == arg.shape and part.dtype is arg.dtype:
            return part
        return self._fitted(part, (self.size, *[1] * (part.ndim - 1 - arg.ndim), *arg.shape), arg, node)

    def _fitted(self, part: Array, shape: tuple[int, ...], arg: Array, node: Node) -> Array:
        if isinstance(part, Patch) or (part.shape[1:] == arg.shape and part.dtype is arg.dtype):
            return part
        return unbroadcast(part, blank(shape, arg.dtype), node.op).reshape(self.size, *arg.shape)
