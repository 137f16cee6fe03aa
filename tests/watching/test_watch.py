"""`watch` sees any loop, and changes nothing."""

import contextlib
import gc
import random
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import autograd
import nn
from autograd import Tensor, jit, no_grad
from nn.diagnosis import loops
from nn.watching import recorder

X = np.random.default_rng(0).normal(size=(40, 2))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)


def network():
    return nn.Sequential(
        nn.Linear(2, 8, rng=0), nn.BatchNorm(8), nn.Tanh(), nn.Dropout(0.1, rng=0), nn.Linear(8, 2, rng=1)
    )


def with_optimizer(model, wrap=lambda step: step, steps=90):
    optimizer = nn.Adam(model.parameters(), 0.05)

    @wrap
    def step(X, y):
        model.train()
        optimizer.zero_grad()
        loss = nn.cross_entropy(model(X), y)
        loss.backward()
        optimizer.step()
        return {"rows": len(X), "loss": loss}

    losses = []
    for k in range(steps):
        model.train(k % 7 > 0)  # so that a compiled step has a flag to set
        losses.append(step(X[k % 2 :], Y[k % 2 :])["loss"].item())
    return losses


def by_hand(model):
    losses = []
    for _ in range(90):
        loss = nn.cross_entropy(model(X + 0.01 * np.random.randn(*X.shape)), Y)
        loss.backward()
        with no_grad():
            for p in model.parameters():
                p -= 0.5 * p.grad
                p.grad[...] = 0
        losses.append(loss.item())
    return losses


def with_fit(model):
    optimizer = nn.Adam(model.parameters(), 0.01)
    return nn.fit(model, X, Y, loss=nn.cross_entropy, optimizer=optimizer, epochs=450, progress=False).loss


LOOPS = {
    "optimizer": with_optimizer,
    "by hand": by_hand,
    "jit": lambda model: with_optimizer(model, jit),
    "native": lambda model: with_optimizer(model, jit(backend="numba")),
    "debug": lambda model: with_optimizer(model, lambda step: debugged(step)),
    "fit": with_fit,
}


def debugged(step):
    def inside(*args):
        with autograd.debug():
            return step(*args)

    return inside


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_it_sees_each_step_of_any_loop_and_changes_no_number(loop):
    outcomes = []
    for is_watched in False, True:
        np.random.seed(0)
        model = network()
        with nn.watch(model, X, Y) if is_watched else contextlib.nullcontext() as run:
            losses = loop(model)
        grads = [p.grad for p in model.parameters()]
        outcomes.append([losses, model.state_dict(), grads, model[3].rng.random(), np.random.rand(), model.training])
    assert_equal(*outcomes)
    assert_allclose(run.loss, losses, 1e-9)
    assert run.steps == list(range(len(losses))) and not run.findings
    assert not nn.diagnose(model, X, Y, loss=nn.cross_entropy, history=run)
    assert all(frame.updates["0.weight"] > 0 and frame.maps for frame in run._recorder.frames)


def test_a_step_that_was_compiled_before_and_returns_nothing():
    model = nn.MLP([2, 8, 2], rng=0)
    optimizer = nn.SGD(model.parameters(), 0.5)

    @jit
    def step():
        optimizer.zero_grad()
        nn.cross_entropy(model(X), Y).backward()
        optimizer.step()

    step(), step()
    traces = step.traces
    with nn.watch(model) as run:
        for _ in range(500):
            step()
    assert run.count == 500 and 50 < len(run.loss) < 200 and run.loss[-1] < run.loss[0] / 3 and step.traces == traces


def test_transforms_take_their_usual_ways_and_are_not_counted():
    model = nn.MLP([2, 8, 1], rng=0)

    def results():
        return autograd.vmap(autograd.grad(lambda x: model(x).sum()))(X), autograd.hessian(lambda x: model(x).sum())(
            X[0]
        )

    with nn.watch(model) as run:
        watched = results()
    assert_equal(*([x.numpy() for x in each] for each in (watched, results())))
    assert run.count == 0


def test_two_models_are_watched_at_once():
    first, second = network(), network()
    with nn.watch(first) as one, nn.watch(second) as two:
        with_optimizer(first, jit, 20), with_optimizer(second, steps=30)
    with_optimizer(first, steps=5)
    assert (one.count, two.count) == (20, 30)


def test_an_error_passes_through_and_ends_the_watch():
    model = network()
    with pytest.raises(ZeroDivisionError), nn.watch(model) as run:
        with_optimizer(model, steps=3), 1 / 0
    assert run.count == 3 and autograd.tensor.interpreter.get() is autograd.tensor.ORDINARY


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(recorder, "MOST_FRAMES", 20)
    monkeypatch.setattr(loops, "MOST_LOSSES", 20)
    model, sizes = nn.Linear(2, 1, rng=0), []
    tracemalloc.start()
    with nn.watch(model) as run:
        for k in range(8000):
            model.zero_grad()
            (model(X[:1]).sum() * 0 + k).backward()
            if k in (999, 7999):
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < sizes[0] + 100_000 and len(run._recorder.frames) <= 20
    assert run.steps == list(range(0, 8000, 512)) and run.loss[:2] == [255.5, 767.5]


def test_what_a_frame_holds():
    model = nn.MLP([2, 4, 1], rng=0)
    before, hidden = model[0].weight.numpy(), np.tanh(X @ model[0].weight.numpy())
    with nn.watch(model) as run:
        model(X).sum().backward()
        nn.SGD(model.parameters(), 0.01).step()
    (frame,) = run._recorder.frames
    activations = frame.layers["0.weight"]["activations"]
    assert_allclose([activations["low"], activations["high"]], [hidden.min(), hidden.max()])
    assert_equal(activations["counts"], np.histogram(hidden, 21)[0])
    assert_allclose(frame.layers["2.weight"]["sizes"], [1])
    assert_allclose(frame.updates["0.weight"], 0.01 * np.linalg.norm(model[0].weight.grad) / np.linalg.norm(before))
    assert_equal(frame.network[0]["gradient"], model[0].weight.grad.T)


class Line(nn.Module):
    def __init__(self):
        self.a, self.b = nn.Parameter(1.0), nn.Parameter(1j)

    def forward(self, x):
        return {"y": abs(self.a * x + self.b)}


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (Line(), lambda model: model(X[:, 0])["y"].mean()),
        (Line(), lambda model: model.forward(2.0)["y"]),
        (nn.Linear(2, 1, rng=0), lambda model: model(X[0]).sum() * np.nan),
        (nn.Embedding(5, 3, rng=0), lambda model: np.sum(model(Y) ** 2)),
        (nn.Conv2d(1, 2, 2, rng=0), lambda model: np.sum(model(X[None, None]) ** 2)),
        (nn.LayerNorm(2), lambda model: np.sum(autograd.checkpoint(model)(Tensor(X)) ** 2)),
    ],
)
def test_any_model_gives_a_page(model, loss, visit, tmp_path):
    optimizer = nn.SGD(model.parameters(), 0.001)
    with nn.watch(model, *(X, Y) * isinstance(model, Line | nn.Linear)) as run:
        for _ in range(5):
            optimizer.zero_grad()
            loss(model).backward()
            optimizer.step()
    page = visit(run.save(tmp_path / "run.html"))
    assert page.inner_text("#position") == "Step 5 of 5" and page.locator("#layers svg").count() >= 3


def test_bad_input(tmp_path):
    model = network()
    for args, kind, words in [
        ([[1.0]], TypeError, "Module"),
        ([model, X], TypeError, "both"),
        ([model, X, Y[1:]], ValueError, "rows"),
    ]:
        with pytest.raises(kind, match=words):
            nn.watch(*args)
    with pytest.raises(ValueError, match=r"\.html"):
        nn.watch(model).save(tmp_path / "run.png")


def test_a_models_own_noise_and_open_file_are_left_alone(tmp_path):
    losses = []
    for data in (), (X, Y):
        random.seed(0)
        rng = np.random.default_rng(0)
        model = nn.Sequential(lambda x: x + random.random(), noisy(rng), nn.Linear(2, 2, rng=0))
        with open(tmp_path / "log", "w") as model.log, nn.watch(model, *data):
            losses.append(with_optimizer(model, steps=5))
    assert_equal(*losses)


def noisy(rng):
    return lambda x: x + rng.random()


def test_parameters_that_are_replaced_at_each_step():
    model = nn.MLP([2, 8, 2], rng=0)
    with nn.watch(model) as run:
        for _ in range(300):
            nn.cross_entropy(model(X), Y).backward()
            for layer in model[0], model[2]:
                layer.weight, layer.bias = (nn.Parameter(p.data - p.grad) for p in (layer.weight, layer.bias))
    assert run.count == 300 and not run.findings and run._recorder.frames[5].updates["0.weight"] > 0


def test_a_run_that_saw_nothing_is_not_called_healthy():
    model = nn.MLP([2, 8, 2], rng=0)
    with nn.watch(model) as run:
        model[0].weight.data *= 2
    assert "not been checked" in str(run.findings)
    assert nn.diagnose(model, X, Y, loss=nn.cross_entropy, history=run)[0].code == "not-learning"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_fit_that_blows_up_is_shown_once():
    model = nn.MLP([2, 8, 1], "relu", rng=0)
    with nn.watch(model) as run:
        nn.fit(
            model, X, X[:, :1], loss=nn.mse_loss, optimizer=nn.SGD(model.parameters(), 50), epochs=99, progress=False
        )
    assert np.all(np.diff(run.loss[:-1]) > 0) and run.findings[0].code == "learning-rate-too-high"
