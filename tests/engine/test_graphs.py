"""Graphs cost nothing to forget, and no mode is shared."""

import copy
import pickle
import sys
import threading

import numpy as np
import pytest
from helpers import Memory, in_threads, leaf
from numpy.testing import assert_allclose, assert_array_equal

import autograd
import nn
from autograd import Tensor, checkpoint, grad, hvp, no_grad

BIG = np.linspace(0, 1, 50_000)

# Graphs cost nothing to forget


def test_a_long_chain_is_walked_and_freed_without_recursion():
    x = y = leaf(1.0)
    for _ in range(100_000):  # enough to overflow the C stack, were freeing recursive
        y = y + 1
    y.backward()
    del y
    assert x.grad == 1


def test_long_chains_of_views_and_second_derivatives():
    def chain(x):
        for _ in range(sys.getrecursionlimit()):
            x = x[::-1]
        return np.sum(x * x)

    assert_array_equal(hvp(chain, np.ones(2), np.ones(2)), 2)


def test_a_shared_subexpression_is_visited_once():
    x = y = leaf(1.0)
    for _ in range(200):
        y = y + y
    y.backward()
    assert x.grad == 2.0**200


def with_views_and_writes(x):
    y = x * 2
    y[1:] += y[:-1]
    y.reshape(2, -1).T[0] = x.data[0]
    y.sum().backward()


def with_a_failed_pass(x):
    try:
        np.tanh(x).backward()
    except ValueError:
        return


@pytest.mark.parametrize(
    "work",
    [
        lambda x: np.tanh(x * x).sum(),
        lambda x: np.tanh(x * x).sum().backward(),
        lambda x: np.tanh(x * x).sum().backward(retain_graph=True),
        lambda x: np.where(x > 2, np.sqrt(x - 2), 0).sum().backward(),
        lambda x: checkpoint(np.tanh)(x * x).sum().backward(),
        lambda x: hvp(lambda x: np.tanh(x).sum(), x, BIG),
        lambda x: nn.MLP([50_000, 2, 1], rng=0)(x[None]).sum().backward(),
        with_views_and_writes,
        with_a_failed_pass,
    ],
)
@np.errstate(all="ignore")
def test_memory_returns_with_the_collector_off(work):
    work(leaf(BIG))  # whatever is imported on first use
    with Memory() as memory:
        work(leaf(BIG))
    assert memory.kept < BIG.nbytes / 4 < memory.peak


def test_a_list_of_losses_does_not_keep_every_graph():
    w, losses = leaf(1.0), []
    with Memory() as memory:
        for _ in range(30):
            losses.append(np.tanh(w * BIG).mean())
            losses[-1].backward()
    assert memory.kept < 5 * BIG.nbytes
    assert float(losses[0]) == losses[-1].item() == pytest.approx(np.tanh(BIG).mean())


def test_a_second_pass_adds_exactly_the_same_gradient():
    x = leaf([0.3, 0.7])
    hidden = np.tanh(x)
    loss = np.sum(hidden * hidden[::-1] + hidden)
    loss.backward()
    first = x.grad.copy(), hidden.grad.copy()
    loss.backward()
    assert_array_equal([x.grad, hidden.grad], 2 * np.array(first))


def test_the_next_pass_releases_only_what_the_two_graphs_do_not_share():
    x = leaf(2.0)
    shared = x * x
    first, second = shared * 3, shared * 5
    first.backward()
    second.backward()
    shared.backward()
    assert x.grad == 4 * (3 + 5 + 1)
    for use in (first.backward, (first * x).backward, second.backward, (checkpoint(np.sin)(first)).backward):
        with pytest.raises(RuntimeError, match=r"released.*retain_graph=True.*detach"):
            use()
    assert x.grad == 36  # a pass that fails changes nothing
    assert first.item() == 12


def test_a_retained_graph_outlives_other_passes():
    x = leaf(2.0)
    hidden = x * x
    kept = hidden * 3
    kept.backward(retain_graph=True)
    for other in (hidden * 0, x * 0, x * 0):
        other.backward()
    kept.backward()
    assert x.grad == 24


def test_transforms_and_other_threads_release_nothing():
    x = leaf(2.0)
    loss = x * x
    loss.backward()
    grad(np.sin)(1.0)
    in_threads(lambda: (leaf(1.0) * 2).backward())
    loss.backward()
    assert x.grad == 8


# No shared mode


def is_recording():
    return (leaf(1.0) * 2).requires_grad


def is_debugging():
    try:
        with np.errstate(all="ignore"):
            np.log(leaf(-1.0)).backward()
    except FloatingPointError:
        return True
    return False


MODES = pytest.mark.parametrize(
    ("name", "is_on"), [("no_grad", lambda: not is_recording()), ("debug", is_debugging)], ids=["no_grad", "debug"]
)


@MODES
def test_a_mode_belongs_to_its_thread(name, is_on):
    with getattr(autograd, name)():
        assert is_on() and in_threads(is_on) == [False]


@MODES
def test_a_mode_nests_and_is_restored_after_an_exception(name, is_on):
    with pytest.raises(KeyError), getattr(autograd, name)():
        with getattr(autograd, name)():
            pass
        assert is_on()
        raise KeyError
    assert not is_on()


@pytest.mark.parametrize("decorator", [no_grad, no_grad()])
def test_threads_share_a_decorated_function(decorator):
    barrier = threading.Barrier(2, timeout=30)

    @decorator
    def inside(depth):
        barrier.wait()
        return inside(depth - 1) if depth else is_recording()

    def run():
        return inside(2), is_recording()

    assert in_threads(run, no_grad(run)) == [(False, True), (False, False)]


def test_threads_accumulate_into_one_leaf():
    w = leaf(np.ones(200_000))
    in_threads(*[lambda: [(w * 1).sum().backward() for _ in range(20)]] * 4)
    assert_array_equal(w.grad, 80)


def through_pickle(thing):
    return pickle.loads(pickle.dumps(thing))


COPIES = pytest.mark.parametrize("duplicate", [through_pickle, copy.deepcopy])


@COPIES
@pytest.mark.parametrize("kind", [leaf, nn.Parameter])
def test_a_copied_leaf_is_equal_and_independent(duplicate, kind):
    x = kind(np.float32([1, 2]))
    x.name = "x"
    (x * x).sum().backward()
    twin, again = duplicate([x, x])
    assert twin is again and type(twin) is type(x) and repr(twin) == repr(x)
    twin.data[...] = 5
    (twin * twin).sum().backward()
    assert (x.tolist(), x.grad.tolist(), twin.grad.tolist()) == ([1, 2], [2, 4], [12, 14])


def test_a_pickled_result_keeps_its_numbers_and_says_that_its_graph_is_gone():
    x = leaf([1, 2])
    loss = (x * x).sum()
    loss.backward()
    twin, view = through_pickle([loss, x[1:]])
    assert (float(twin), view.tolist()) == (5, [2])
    with pytest.raises(RuntimeError, match="pickled"):
        (twin + x.sum()).backward()


def test_a_deep_copy_of_a_result_keeps_its_gradient():
    x, base = leaf(2.0), Tensor([0.0, 0.0])
    view = base[:1]
    base[0] = x
    (copy.deepcopy(x * x) + copy.deepcopy(view).sum()).backward()
    assert x.grad == 5


@COPIES
def test_a_copied_model_and_optimiser_train_on_as_the_originals_do(duplicate):
    def train(model, optimizer):
        for _ in range(3):
            optimizer.zero_grad()
            nn.mse_loss(model(np.eye(2)), np.ones((2, 1))).backward()
            optimizer.step()
        return model(np.eye(2)).numpy()

    model = nn.MLP([2, 3, 1], rng=0)
    pair = model, nn.Adam(model.parameters(), lr=0.1)
    before = train(*pair)
    twins = duplicate(pair), duplicate(pair)
    results = in_threads(lambda: train(*twins[0]), lambda: train(*twins[1]))
    assert_allclose(results, [train(*pair)] * 2, rtol=1e-14)
    assert not np.allclose(results[0], before)
