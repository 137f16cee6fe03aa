"""Every row of the table against NumPy and finite differences, and proof that the table has no gaps."""

import collections
import contextlib
import copy
import gc

import numpy as np
import pytest
from hypothesis import assume, given
from op_table import TABLE, Call, is_accepted, takes_complex
from scipy.integrate import DOP853, RK45

from autograd import Primitive, Tensor, vjp
from autograd.engine.cache import IN_PLACE
from autograd.engine.dispatch import FUNCTIONS, describe, find
from autograd.engine.trees import leaves, tree_map
from autograd.graph import ancestors
from autograd.ops.batching import _multiply_rows
from autograd.ops.indexing import AddedAt, _gather_now
from autograd.testing import check_op

find(None)  # loads the ops that wait for their first use
HOMES = ("autograd.ops.", "nn.")


def check_views(function, arrays):
    """A write to an operand shows in the result, and the reverse, exactly where it does in NumPy."""

    def after_writes(operands):
        results = [y for y in leaves(function(*operands)) if np.ndim(y)]
        seen = []
        for written in (operands, results):
            for x in written:
                with contextlib.suppress(ValueError):  # a read-only view
                    x[...] = np.arange(len(seen), len(seen) + x.size).reshape(x.shape)
            seen += [np.array(x) for x in (*operands, *results)]
        return seen

    expected = after_writes([x.copy() for x in arrays])
    for ours, theirs in zip(after_writes([Tensor(x) for x in arrays]), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def check_raw_operands(function, arrays):
    """Whichever way an op is composed, a later write to a raw operand leaves its gradient alone."""
    own = Call(function.row, function.options, copy.deepcopy(function.raw))
    out, pullback = vjp(own, *arrays)
    before = pullback(out)
    for operand in own.raw.values():
        operand[...] = 0
    np.testing.assert_equal(pullback(out), before)


@pytest.mark.parametrize("row", TABLE, ids=repr)
def test_row(row):
    @given(row.cases())
    def check(case):
        function, arrays = case
        check_op(function, *arrays)
        check_views(function, arrays)
        if any(type(x) is np.ndarray for x in function.raw.values()) and arrays[0].dtype.kind == "f":
            check_raw_operands(function, arrays)

    check()


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("row", [*filter(takes_complex, TABLE)], ids=repr)
def test_row_on_complex_numbers(row):
    @given(row.on_complex().cases())
    def check(case):
        function, arrays = case
        assume(is_accepted(function, arrays))
        check_op(function, *arrays)
        check_views(function, arrays)

    check()


def test_every_function_has_a_row():
    covered = {row.function for row in TABLE}
    covered |= {method._estimate_error_norm for method in (RK45, DOP853)}  # test_adapt.py checks the solvers
    assert [describe(f) for f in FUNCTIONS if not isinstance(f, str) and f not in covered] == []


def all_rules():
    """Each rule of each Primitive that the engine's ops and nn define."""
    ops = [op for op in gc.get_objects() if type(op) is Primitive]
    twins = _gather_now, _multiply_rows  # these, and the ops that write in place, borrow their rules
    ops = [op for op in ops if op.forward not in IN_PLACE.values() and op not in twins]
    rules = [(op, i) for op in ops for i, rule in enumerate(op.rules) if rule and rule.__module__.startswith(HOMES)]
    rules = [(op, i) for op, i in rules if op.rules[i].__name__ != "refuse"]
    return sorted(rules, key=lambda rule: (rule[0].name, rule[1]))


@pytest.fixture(scope="module")
def cases_by_rule():
    """For each rule, cases that use it in their first or second derivative."""
    found = collections.defaultdict(list)
    for row in TABLE:
        for function, arrays in map(row.sample, range(6)):
            if all(x.size and x.dtype.kind == "f" for x in arrays):
                out, pullback = vjp(function, *[Tensor(x, requires_grad=True) for x in arrays])
                seeds = tree_map(lambda y: Tensor(np.ones(y.shape), requires_grad=True), out)
                roots = [y.node for y in leaves([out, pullback(seeds)]) if isinstance(y, Tensor) and y.node]
                for rule in {(n.op, 0 if n.op.joint else i) for n in ancestors(roots) for i in n.parents}:
                    found[rule].append((function, arrays))
    return found


def spoiled(gradient):
    if isinstance(gradient, AddedAt):
        return type(gradient)(spoiled(gradient.values), gradient.index, gradient.within)
    if isinstance(gradient, list | tuple):
        return [spoiled(part) for part in gradient]
    return None if gradient is None else gradient * 1.001


@pytest.mark.parametrize(("op", "position"), all_rules(), ids=lambda x: getattr(x, "name", x))
def test_a_rule_that_is_a_thousandth_off_is_caught(op, position, cases_by_rule, monkeypatch):
    rules, right = list(op.rules), op.rules[position]
    rules[position] = lambda *args, **kwargs: spoiled(right(*args, **kwargs))
    for function, arrays in cases_by_rule[op, position]:
        with monkeypatch.context() as patch:
            patch.setattr(op, "rules", rules)
            try:
                check_op(function, *arrays)
                continue
            except AssertionError:
                pass
        return check_op(function, *arrays)  # so it was the spoiling that failed it
    pytest.fail(f"No row notices a fault in rule {position} of {op.name}.")
