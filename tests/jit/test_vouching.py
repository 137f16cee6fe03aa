"""What jit can't vouch for is refused or run eagerly."""

import array
import collections
import logging
import operator
import os
import queue
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import interrupted_everywhere, leaf
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import Tensor, draw, grad, jit

X = np.array([1.0, 2.0])


def holders(path):
    """Pairs of a way to read a number, and a way to set it."""
    plain, chained, user = {"k": 1}, collections.ChainMap({"k": 1}), collections.UserList([1])
    numbers, raw, tasks, space = array.array("d", [1]), bytearray([1]), queue.LifoQueue(), types.SimpleNamespace(k=1)
    get, proxy = plain.get, types.MappingProxyType(plain)
    return [
        (lambda: get("k"), lambda k: plain.update(k=k)),
        (lambda: proxy["k"], lambda k: plain.update(k=k)),
        (lambda: chained["k"], lambda k: chained.update(k=k)),
        (lambda: user[0], lambda k: user.__setitem__(0, k)),
        (lambda: numbers[0], lambda k: numbers.__setitem__(0, k)),
        (lambda: raw[0], lambda k: raw.__setitem__(0, k)),
        (lambda: eval("space.k", {"space": space}), lambda k: setattr(space, "k", k)),
        (lambda: tasks.get(), tasks.put),
        (lambda: int(os.environ["GLASSGRAD_TEST"]), lambda k: os.environ.update(GLASSGRAD_TEST=str(k))),
        (lambda: sys.glassgrad_test, lambda k: setattr(sys, "glassgrad_test", k)),
        (lambda: int(path.read_text()), lambda k: path.write_text(str(k))),
        (lambda: np.loadtxt(path), lambda k: path.write_text(str(k))),
    ]


@pytest.mark.parametrize("which", range(len(holders(None))))
def test_a_change_is_followed_wherever_it_is_kept(which, tmp_path):
    read, write = holders(tmp_path / "k.txt")[which]
    fast = jit(lambda x: x * read())
    for k in (1, 1, 1, 2, 2, 3):
        write(k)
        assert_array_equal(fast(X), X * k)


def in_a_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: x * 2).result()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: {1.0: 10, 3.0: 30}.get(x[0].item(), 0) + x,
        lambda x: x * (x[0] in {1.0, 0.0}),
        lambda x: (x[0].item() > 0) + (x[1].item() > 0),
        lambda x: x.astype(int)[0].item() ** 41 % 7,
        lambda x: x * 2 if type(x) is np.ndarray else x,
        lambda x: x * 2 if (x[0] > 0).item() is True else x,
        in_a_thread,
    ],
)
def test_python_that_could_tell_a_trace_from_a_call(f):
    fast = jit(f)
    for x in (X, X, X + 2, X - 1, X + 1):
        assert_array_equal(fast(x), f(x))


def test_python_numbers_still_refuse_to_be_divided_by_zero():
    fast = jit(lambda x: 1 / x[0].item())
    assert [fast(X), fast(X + 1), fast.traces] == [1, 0.5, 1]
    with pytest.raises(ZeroDivisionError):
        fast(X - 1)


def test_the_reason_for_running_eagerly_is_given(caplog):
    fast = jit(lambda x: logging.warning("called") or x)
    fast(X), fast(X), fast(X)
    assert len(caplog.records) == 3
    with pytest.raises(AttributeError, match=r"eagerly.*test_vouching.*logging\.warning"):
        print(fast.source)


def test_what_is_set_up_on_the_first_call_keeps_its_numbers():
    layer = types.SimpleNamespace(scale=None)

    def f(x):
        if layer.scale is None:
            layer.scale = Tensor(x * 3)
        return layer.scale * x

    fast = jit(f)
    assert [fast(X * k).tolist() for k in (1, 2, 3)] == [[3, 12], [6, 24], [9, 36]] and fast.traces == 1


def test_overlapping_views_and_constants_in_products():
    def f(p, q):
        p += 1
        return q * 1

    fast, A = jit(f), np.eye(2) + 1
    fast(Tensor(X), Tensor(X))
    base = Tensor(np.zeros(3))
    assert fast(base[1:], base[:2]).tolist() == [0, 1]
    slope = jit(grad(lambda w: np.sin(A @ w).sum()))
    assert_allclose(slope(A), slope(A))
    assert slope.traces == 1


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_ctrl_c_leaves_a_step_undone_or_finished(backend):
    weights = [leaf(np.zeros(3)) for _ in range(3)]
    optimizer = nn.SGD(weights, 1.0)
    step = jit(
        lambda: (optimizer.zero_grad(), sum(w.sum() for w in weights).backward(), optimizer.step()), backend=backend
    )
    step(), step()
    for _ in interrupted_everywhere(step):
        assert len({w.data[0] for w in weights}) == 1


def test_a_step_that_is_interrupted_at_any_line_is_finished_exactly():
    def make():
        model = nn.MLP([2, 3, 1], rng=0)
        optimizer = nn.Adam(model.parameters())
        step = jit(lambda x: (optimizer.zero_grad(), model(x).sum().backward(), optimizer.step()))
        step(X[None])
        return step, lambda: np.concatenate([*model.state_dict().values(), *optimizer.state_dict().values()], None)

    step, state = make()
    before = state()
    step(X[None])
    after, finished = state(), 0
    for line in range(1, step.source.count("\n") + 1, 2):
        step, state = make()

        def interrupt(frame, event, arg, line=line):
            if frame.f_code.co_filename.startswith("<jit") and event == "line" and frame.f_lineno == line:
                raise KeyboardInterrupt
            return interrupt

        tracing = sys.gettrace()
        try:
            sys.settrace(interrupt)
            step(X[None])
        except KeyboardInterrupt:
            finished += np.array_equal(state(), after)
        finally:
            sys.settrace(tracing)
        assert np.array_equal(state(), before) or np.array_equal(state(), after)
    assert finished > 5


def test_an_interrupt_during_the_first_call_rewinds_its_generator():
    rng = np.random.default_rng(0)

    def f(x):
        noise = draw(rng, "random")
        if type(x) is np.ndarray:  # the eager run that checks the trace
            raise KeyboardInterrupt
        return x + noise

    with pytest.raises(KeyboardInterrupt):
        jit(f)(X)
    assert rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    "count", [lambda x: len(x[x > 0]), lambda x: len(np.where(x > 0)[0]), lambda x: len(np.unique(x > 0))]
)
def test_a_size_that_depends_on_the_numbers_is_not_frozen(count):
    fast = jit(lambda x: x.sum() / count(x))
    for x in X, X, X - 1.5:
        assert fast(x) == x.sum() / count(x)


def test_state_inside_arraylikes_and_dicts_is_followed():
    class Options(dict):
        scale = 1

    options, line, masked = Options(), np.polynomial.Polynomial([1.0, 2.0]), np.ma.array(X, mask=[0, 0])
    row, boxed = np.ones(1, [("k", float)])[0], np.array([types.SimpleNamespace(k=1)])
    options.scale = 2

    def f(x):
        return x * options.scale * line.coef[0] * masked.sum() * row["k"] * boxed[0].k

    fast = jit(f)
    for change in (
        lambda: None,
        lambda: setattr(options, "scale", 3),
        lambda: setattr(line, "coef", np.array([5.0, 2.0])),
        lambda: masked.__setitem__(0, np.ma.masked),
        lambda: row.__setitem__("k", 7),
        lambda: setattr(boxed[0], "k", 11),
    ):
        change()
        assert_array_equal([fast(X), fast(X)], [f(X)] * 2)


def test_a_trap_for_floating_point_errors_still_springs():
    @jit
    def f(x):
        try:
            with np.errstate(all="raise"):
                return np.sqrt(x)
        except FloatingPointError:
            return x

    f(X)
    assert_array_equal(f(-X), -X)


scale = 1.0


@pytest.mark.parametrize("where", ["class", "globals", "attrgetter"])
def test_a_setting_that_is_read_by_a_computed_name_is_followed(where, monkeypatch):
    class Settings:
        scale = 1.0

    name, settings = "scale", Settings()
    getter = operator.attrgetter(name)
    fast = jit(
        {
            "class": lambda x: x * getattr(Settings, name),
            "globals": lambda x: x * globals()[name],
            "attrgetter": lambda x: x * getter(settings),
        }[where]
    )
    assert fast(np.ones(1)) == fast(np.ones(1)) == 1
    Settings.scale = 5.0
    monkeypatch.setitem(globals(), name, 5.0)
    assert fast(np.ones(1)) == 5
