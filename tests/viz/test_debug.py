"""`debug` raises for the NaNs and infs that matter, and for no others."""

import contextlib
import inspect
import threading
import weakref

import numpy as np
import pytest

import autograd
import nn
from autograd import Tensor, debug, explain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MISSING = np.array([1.0, np.nan, 3.0])
CAUSAL = np.triu(np.full((3, 3), -np.inf), 1)


def leaf(*numbers, name=None):
    return Tensor(numbers, requires_grad=True, name=name)


def test_the_message_has_op_line_element_inputs_and_cure():
    p = leaf(0.5, 0.0, name="p")
    with pytest.raises(FloatingPointError) as caught, debug():
        line = inspect.currentframe().f_lineno + 1
        np.log(p)
    message = str(caught.value)
    assert message.startswith("log gave -inf at element [1] in the forward pass")
    for part in (f'"{__file__}", line {line}', "np.log(p)", "input 0 (p) = 0.0", "Cure: Keep the input"):
        assert part in message


def assigned(x):
    y = np.sqrt(x)
    y[x < 0] = 0
    return y


def looked_at(x):
    y = np.sqrt(x)
    assert np.isnan(y.data[0])
    return y[1:]


HARMLESS = {
    "where": lambda x: np.where(x > 0, np.sqrt(x), 0),
    "where, scalar": lambda x: np.where(x[0] > 0, np.log(x[0]), x[1]),
    "indexed": lambda x: np.log(x)[x > 0],
    "assigned": assigned,
    "looked at": looked_at,
    "view": lambda x: np.sqrt(x).reshape(3, 1).T[0, 1:],
    "overflow": lambda x: 1 / (1 + np.exp(-800 * x)),
    "missing targets": lambda x: np.where(np.isnan(MISSING), 0, (x - MISSING) ** 2),
    "added mask": lambda x: nn.softmax(x[:, None] * x + CAUSAL) @ x,
    "selected mask": lambda x: nn.softmax(np.where(CAUSAL == 0, x[:, None] * x, -np.inf)) @ x,
    "masked classes": lambda x: nn.cross_entropy(x + CAUSAL, np.zeros(3, int)),
    "masked slope": lambda x: np.sqrt(np.where(x > 0, x, 0)),
    "unused row of a product": lambda x: (np.stack([MISSING, np.ones(3)]) @ x)[1],
    "masked checkpoint": lambda x: np.where(x > 0, autograd.checkpoint(np.sqrt)(x), 0),
    "checkpoint": lambda x: nn.softmax(autograd.checkpoint(lambda x: x * 2 + CAUSAL)(x)) @ x,
}


@pytest.mark.parametrize("case", HARMLESS)
def test_harmless(case):
    f, x = HARMLESS[case], leaf(-1.0, 1.0, 4.0)
    expected = autograd.grad(lambda x: f(x).sum())(x.numpy())
    with debug():
        f(x).sum().backward()
        with autograd.no_grad():
            f(x)
        autograd.grad(lambda x: f(x).sum())(x.numpy())
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(x.grad, expected)


def test_a_mask_may_leave_the_block():
    with debug():
        scores = leaf(1.0, 2.0, 3.0) + CAUSAL
    assert scores.data[0, 1] == -np.inf


FORWARD = {
    r"log gave -inf at element \[1\]": lambda x: np.log(x + 0)[1:] * 2,
    r"sqrt gave nan at element \[0\]": lambda x: np.tanh(np.sqrt(x)) @ np.ones((3, 2)),
    r"divide gave inf at element \[1\]": lambda x: np.where(x > 0, np.sqrt(x), 1 / x),  # not the masked sqrt
    r"divide gave -inf at element \[0\]": lambda x: (np.log(np.abs(x)) + x / [0, 1, 1])[::2],  # nor the unused log
    r"exp gave inf at element \[2\]": lambda x: np.exp(x * 200) / np.exp(x * 200).sum(),
    r"subtract was given nan at element \[1\] of input 1": lambda x: (x - MISSING) ** 2,
    r"linear was given nan at element \[0, 1\] of input 0": lambda x: nn.MLP([3, 2, 3])(MISSING[None]) * x,
    r"softmax gave nan": lambda x: nn.softmax(x + np.full(3, -np.inf)),
    r"multiply gave nan at element \[0, 1\]": lambda x: (x + CAUSAL) * 0,
    r"log gave -inf at element \[0, 1\]": lambda x: CAUSAL[::-1] + np.log(np.abs(x[None])),  # among a mask's infs
}


@pytest.mark.parametrize("backward", [True, False])
@pytest.mark.parametrize("message", FORWARD)
def test_forward_faults_are_traced_to_their_origin(message, backward):
    x = leaf(-1.0, 0.0, 4.0)
    with pytest.raises(FloatingPointError, match=f"^{message}") as caught, debug():
        loss = FORWARD[message](x).sum()
        if backward:
            loss.backward()
    assert __file__ in str(caught.value)
    assert x.grad is None


BACKWARD = {
    r"sqrt for input 0 is inf at element \[1\]": lambda x: np.sqrt(np.abs(x) + 0),
    r"sqrt for input 0 is nan at element \[1\]": lambda x: np.cos(np.sqrt(x * x)),
    r"log for input 0 is nan at element \[1\]": lambda x: np.exp(np.log(x * x)),
    r"power for input 0 is inf": lambda x: autograd.checkpoint(lambda x: np.sin(x) ** 2)(x) ** 0.5,
}


@pytest.mark.parametrize("message", BACKWARD)
def test_backward_faults(message):
    x = leaf(-1.0, 0.0, 4.0)
    with debug():
        loss = BACKWARD[message](x).sum()
        with pytest.raises(FloatingPointError, match=f"^the gradient of {message}"):
            loss.backward()
        with pytest.raises(FloatingPointError, match=f"^the gradient of {message}"):
            autograd.grad(lambda x: BACKWARD[message](x).sum())(x.numpy())
    assert x.grad is None


def test_second_derivatives():
    with debug():
        hessian = autograd.hessian(lambda x: np.where(x > 0, np.sqrt(x), 0).sum())(np.array([-1.0, 1.0]))
        with pytest.raises(FloatingPointError, match="power"):
            autograd.grad(autograd.grad(lambda x: x**1.5))(0.0)
    np.testing.assert_array_equal(hessian, [[0, 0], [0, -0.25]])


def test_a_graph_made_outside_the_block():
    loss = np.log(leaf(0.0, 1.0)).sum()
    with pytest.raises(FloatingPointError, match=r"(?s)^log gave -inf.*inside debug"), debug():
        loss.backward()


def test_constants_are_watched_and_may_be_mended_in_place():
    with pytest.raises(FloatingPointError, match=r"^log gave"), debug():
        np.log(Tensor([0.0, 1.0]))
    with debug():
        y = np.log(Tensor([0.0, 1.0]))
        y[0] = 0


def test_another_error_is_kept_and_told_the_cause():
    with pytest.raises(KeyError) as caught, debug():
        raise KeyError(np.log(leaf(0.0)))
    assert "log gave -inf" in caught.value.__notes__[0]


def test_a_long_run_neither_piles_up_nor_forgets():
    x, arrays = leaf(1.0, 2.0, 3.0), []
    with debug():
        for _ in range(200):
            scores = x + CAUSAL
            arrays.append(weakref.ref(scores.storage.read()))
            nn.softmax(scores).sum().backward()
        assert sum(array() is not None for array in arrays) < 40
    with pytest.raises(FloatingPointError, match=r"^log gave"), debug():
        np.log(x - 1)
        for _ in range(200):
            nn.softmax(x + CAUSAL)


def test_a_dropped_result_raises_at_once_and_only_once():
    p = leaf(0.5, 0.0)
    with debug():
        with pytest.raises(FloatingPointError, match=r"^log gave"):
            np.log(p).sum()
        with pytest.raises(FloatingPointError, match=r"^log gave"):
            np.log(p)


def test_what_may_yet_be_masked_does_not_raise():
    p, kept = leaf(0.5, 0.0), []
    with debug():
        np.where(False, np.log(p).sum(), 0)
        kept.extend(map(np.log, [p]))
        np.where(p > 0, kept[0], 0)


def test_a_forward_loop_stops_when_the_bad_loss_is_let_go():
    x, losses = leaf(1.0), []
    with debug(), pytest.raises(FloatingPointError, match=r"^divide gave inf"):
        for i in range(100):
            losses.append(np.sum(x / (3 - i)).item())
    assert len(losses) == 4


@pytest.mark.parametrize("is_mask", [True, False])
def test_a_carried_inf_keeps_its_origin_but_not_its_arrays(is_mask):
    x, arrays = leaf(0.0, 1.0, 2.0), []
    expected = contextlib.nullcontext() if is_mask else pytest.raises(FloatingPointError, match=r"^log gave -inf")
    with expected, debug(), autograd.no_grad():
        h = x + CAUSAL if is_mask else np.log(x)
        for _ in range(500):
            h = h + 1
            arrays.append(weakref.ref(h.storage.read()))
        alive = sum(array() is not None for array in arrays)
    assert alive < 50


def test_it_ends_with_the_block_and_stays_in_its_thread():
    x, results = leaf(0.0), []
    with debug():
        thread = threading.Thread(target=lambda: results.append(np.log(x).item()))
        thread.start()
        thread.join()
    with pytest.raises(FloatingPointError), debug():
        np.log(x)
    np.log(x).backward()
    assert results == [-np.inf] and x.grad[0] == np.inf


def test_source_lines_reach_every_view(tmp_path):
    x = leaf(1.0)
    with debug():
        loss = nn.sigmoid(x)
    backward_pass = explain(loss)
    for view in (str(backward_pass), backward_pass.to_dot(), backward_pass._repr_html_()):
        assert "test_debug.py:" in view and "loss = nn.sigmoid(x)" in view
    assert "test_debug.py" not in str(explain(nn.sigmoid(x)))
