"""Compiled code equals eager code, or refuses with the line and the fix."""

import copy
import gc
import pickle
import random
import re
import threading
import time
import tracemalloc
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import JitError, Tensor, checkpoint, debug, draw, grad, hessian, jit, jvp, no_grad, primitive
from autograd.jit.compiled import CACHE_SIZE, PATIENCE

X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
Y = np.array([[0.0], [1], [1], [0]])
LABELS = np.array([0, 1, 1, 0])
SCALE = 2.0


@pytest.fixture(params=["numpy", "numba"])
def compiled(request):
    return lambda f: jit(f, backend=request.param)


class Trainer:
    def __init__(self, model=None, optimizer=lambda p: nn.SGD(p, 0.5), loss=nn.mse_loss, clip=None):
        self.model = copy.deepcopy(model) or nn.MLP([2, 8, 1], output="sigmoid", rng=1)
        self.optimizer, self.loss, self.clip = optimizer(self.model.parameters()), loss, clip

    def step(self, x, y):
        self.optimizer.zero_grad()
        loss = self.loss(self.model(x), y)
        loss.backward()
        if self.clip:
            nn.clip_grad_norm(self.model.parameters(), self.clip)
        self.optimizer.step()
        return loss

    def everything(self):
        grads = {f"d{name}": p.grad for name, p in self.model.named_parameters() if p.grad is not None}
        return {**self.model.state_dict(), **self.optimizer.state_dict(), **grads}


class Twins:
    """One trainer that runs eagerly and one that is compiled, which must stay alike."""

    def __init__(self, compiled, *args, **kwargs):
        self.eager, self.fast = self.both = Trainer(*args, **kwargs), Trainer(*args, **kwargs)
        self.step = compiled(self.fast.step)

    def check(self, x=X, y=Y, steps=2):
        for _ in range(steps):
            expected, got = self.eager.step(x, y), self.step(x, y)
            assert (type(got), got.dtype) == (type(expected), expected.dtype)
            ours, theirs = self.fast.everything(), self.eager.everything()
            assert ours.keys() == theirs.keys()
            for key, a, b in [("loss", got.numpy(), expected.numpy()), *((k, ours[k], theirs[k]) for k in ours)]:
                assert a.dtype == b.dtype
                slack = 0 if self.step.backend == "numpy" else 1e4 * np.finfo(a.dtype).eps
                assert_allclose(a, b, rtol=slack, atol=slack, err_msg=key)


@pytest.mark.parametrize(
    "optimizer",
    [lambda p: nn.SGD(p, 0.1, momentum=0.9, weight_decay=0.1), lambda p: nn.AdamW(p, 0.01)],
    ids=["sgd", "adamw"],
)
def test_a_training_step_leaves_everything_as_eager_does(compiled, optimizer):
    model = nn.MLP([20, 30, 3], "relu", rng=0, dtype=np.float32)
    twins, rng = Twins(compiled, model, optimizer, nn.cross_entropy, clip=0.5), np.random.default_rng(0)
    for _ in range(3):
        twins.check(rng.normal(size=(40, 20)).astype(np.float32), rng.integers(3, size=40))
    assert twins.step.traces == 1


def test_eager_and_compiled_calls_mix(compiled):
    twins = Twins(compiled)
    for _ in range(2):
        twins.check()
        for trainer in twins.both:
            trainer.step(X, Y)
    assert twins.step.traces == 1


def test_a_compiled_step_does_not_reach_a_live_graph(compiled):
    twins = Twins(compiled)
    twins.check()
    losses = [trainer.model(X).sum() for trainer in twins.both]
    twins.step(X, Y)
    for trainer, loss in zip(twins.both, losses, strict=True):
        trainer.model.zero_grad()
        loss.backward()
    assert_allclose(twins.fast.model[0].weight.grad, twins.eager.model[0].weight.grad, rtol=1e-12)


def test_earlier_results_and_gradients_are_never_overwritten(compiled):
    trainer = Trainer()
    step = compiled(trainer.step)
    loss, gradient = step(X, Y), trainer.model[0].weight.grad
    before = float(loss), gradient.copy()
    step(X, Y)
    assert loss.item() == before[0]
    assert_array_equal(gradient, before[1])


def test_results_share_no_memory(compiled):
    def f(x):
        y = x * 2
        return x, y, y, y.T, np.ones(2)

    f = compiled(f)
    arrays = [X, *f(X), *f(X)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_new_rates_data_and_checkpoints_need_no_new_trace(compiled, tmp_path):
    twins = Twins(compiled)
    nn.save(tmp_path / "start.safetensors", twins.eager.model, twins.eager.optimizer)
    twins.check()
    for trainer in twins.both:
        trainer.optimizer.lr = 0.01
        trainer.model[0].weight.data[0] = 3
        trainer.model[0].bias.data = np.ones(8)
    twins.check()
    for trainer in twins.both:
        nn.load(tmp_path / "start.safetensors", trainer.model, trainer.optimizer)
    twins.check()
    assert twins.step.traces == 1


CHANGES = {
    "freeze": lambda t: setattr(t.model[0].weight, "requires_grad", False),
    "replace a parameter": lambda t: setattr(t.model[0], "bias", nn.Parameter(np.ones(8))),
    "replace the model": lambda t: t.__init__(nn.MLP([2, 8, 1], output="sigmoid", rng=5)),
    "momentum": lambda t: setattr(t.optimizer, "momentum", 0.5),
    "loss": lambda t: setattr(t, "loss", nn.binary_cross_entropy),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_to_the_model_is_followed(change):
    twins = Twins(jit)
    twins.check()
    for trainer in twins.both:
        change(trainer)
    twins.check()
    assert twins.step.traces <= 3


def test_dropout_and_running_statistics_follow_eager_through_both_modes(compiled):
    layers = nn.Linear(2, 4, rng=0), nn.BatchNorm(4), nn.Dropout(0.5, rng=1), nn.Linear(4, 1, rng=2)
    twins = Twins(compiled, nn.Sequential(*layers), lambda p: nn.SGD(p, 0.01))
    for training in (True, False, True):
        for trainer in twins.both:
            trainer.model.train(training)
        twins.check()


def test_convolution_and_embedding_compile(compiled):
    rng = np.random.default_rng(0)
    images = nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1, rng=0), nn.GELU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 1, rng=0)
    )
    Twins(compiled, images).check(rng.normal(size=(4, 1, 4, 4)))
    tokens = nn.Sequential(nn.Embedding(5, 3, rng=0), nn.LayerNorm(3), nn.Flatten(), nn.Linear(6, 1, rng=0))
    twins = Twins(compiled, tokens, lambda p: nn.SGD(p, 0.05))
    for _ in range(2):
        twins.check(rng.integers(5, size=(4, 2)))
    assert twins.step.traces == 1


def test_shapes_and_dtypes_retrace_into_a_bounded_cache():
    double = jit(lambda x: x * 2)
    for x in [*map(np.ones, range(40)), np.ones(3, np.float32), np.arange(3), X.T, X[::2], np.float64(1), 2.0]:
        assert_array_equal(double(x), x * 2, strict=True)
    assert len(double.programs) == CACHE_SIZE


def test_gradients_accumulate_without_zero_grad(compiled):
    w = Tensor([1.0, 2.0], requires_grad=True)
    add = compiled(lambda x: (w * x).sum().backward())
    for _ in range(3):
        add(np.array([1.0, 10]))
    assert_array_equal(w.grad, [3, 30])


def test_any_layout_of_an_argument_or_an_old_gradient_will_do(compiled):
    square = np.arange(4.0).reshape(2, 2)
    w = Tensor(square, requires_grad=True)
    add = compiled(lambda x: (w * x).sum().backward())
    for x in (square.T, Tensor(square.T), Tensor(square)[::-1]):
        for old in (square.T, square):
            w.grad = old
            add(x)
            assert_array_equal(w.grad, old + x)


def test_empty_arrays(compiled):
    assert compiled(lambda x: (x * 2).T.reshape(-1).sum() + 1)(np.ones((0, 3))) == 1


def test_updates_written_by_hand(compiled):
    a, b, c = (Tensor([1.0, 2.0], requires_grad=True) for _ in range(3))

    def step(x):
        ((a + b + c) * x).sum().backward()
        a.data -= 0.5 * a.grad
        b.data[1:] = b.data[1:] - 0.5 * b.grad[1:]
        with no_grad():
            c.__isub__(0.5 * c.grad)
        a.grad = b.grad = c.grad = None

    step = compiled(step)
    step(np.ones(2)), step(np.ones(2))
    assert [t.tolist() for t in (a, b, c)] == [[0, 1], [1, 1], [0, 1]]


def test_writes_to_arguments_and_swaps_of_state(compiled):
    a, b = Tensor([1.0, 2.0]), Tensor([3.0, 4.0])

    def f(x):
        x[0] += 1
        kept = a.copy()
        a[...] = b
        b[...] = kept[::-1]

    x, f = np.zeros(2), compiled(f)
    f(x), f(x), f(x)
    assert [x.tolist(), a.tolist(), b.tolist()] == [[3, 0], [4, 3], [1, 2]]


def test_overlapping_arguments_behave_as_in_numpy():
    def f(x, y):
        x += 1
        return x * y

    f, x = jit(f), np.ones(2)
    assert_array_equal(f(np.ones(2), np.ones(2)), [2, 2])
    assert_array_equal(f(x, x), [4, 4])


def test_captured_values_are_followed(compiled, monkeypatch):
    array, large, number = np.ones(2), np.ones(5000), 1.0
    settings, table = types.SimpleNamespace(gain=1.0), {"shift": [0.0]}

    def helper(x):
        return x * SCALE + table["shift"][0]

    def f(x):
        return helper(x) * (array / 3) * number * settings.gain + large.sum()

    fast = compiled(f)
    for change in range(7):
        assert_allclose(fast(X), f(X), rtol=1e-15)
        match change:
            case 0:
                array[1] = 5
            case 1:
                large[1234] = 7
            case 2:
                number = 3.0
            case 3:
                settings.gain = 5.0
            case 4:
                table["shift"][0] = 9.0
            case 5:
                monkeypatch.setitem(globals(), "SCALE", 7.0)


def test_state_that_the_function_never_names_costs_no_trace():
    trainer = Trainer()
    trainer.diary = []
    step = jit(trainer.step)
    for _ in range(3):
        trainer.diary.append(step(X, Y))
    assert step.traces == 1


def test_a_branch_on_data_is_guarded(compiled):
    w = Tensor(0.0)

    def f(x):
        w[...] = w + 1
        return x * 2 if x.sum() > 0 else x * -3

    f = compiled(f)
    assert [f(np.array([x])).item() for x in (1.0, -1.0, 2.0, -2.0)] == [2, 3, 4, 6]
    assert (w.item(), f.traces) == (4, 2)


def test_a_failed_guard_does_not_use_up_random_numbers(compiled):
    def make(rng):
        return lambda x: noise if (noise := draw(rng, "normal", size=2) * x).sum() > 0 else -noise

    fast, eager = compiled(make(np.random.default_rng(0))), make(np.random.default_rng(0))
    for _ in range(8):
        assert_array_equal(fast(np.ones(2)), eager(np.ones(2)))


@pytest.mark.parametrize(
    "f", [grad(lambda x: np.mean(x[x > 0] ** 2)), np.nonzero, np.unique, lambda x: x[: np.argmax(x)]]
)
def test_a_size_that_depends_on_data_is_guarded(compiled, f):
    fast = compiled(f)
    for x in ([1.0, 0, 2], [1.0, 3, 2], [4.0, 0, 0], [0.0, 5, 6]):
        assert_allclose(fast(np.array(x)), f(np.array(x)), rtol=1e-15)


def test_labels_are_still_checked_and_nothing_is_half_updated(compiled):
    twins = Twins(compiled, nn.MLP([2, 2], rng=0), nn.Adam, nn.cross_entropy)
    twins.check(X, LABELS)
    for bad in (-1, 2):
        with pytest.raises(ValueError, match=f"row 1 has {bad}"):
            twins.step(X, np.array([0, bad, 1, 0]))
    twins.check(X, LABELS)


def test_what_is_not_used_contributes_nothing(compiled):
    slope = compiled(grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0) + 1 / (1 + np.exp(-x)))))
    with np.errstate(all="ignore"):
        assert_allclose(slope(np.array([1e4, 400.0])), [0.005, 0.025])
        assert_allclose(slope(np.array([-800.0, 400.0])), [0, 0.025])


def test_nan_and_inf_pass_through(compiled):
    def f(x):
        return np.maximum(x, 0), np.minimum(0, x), x * 0, x - x, 1 / x, x.max(), x.sum(), np.sqrt(x), np.sign(x)

    fast, x = compiled(f), np.array([1, np.nan, np.inf, -np.inf, 0, -1])
    fast(np.ones(6))
    with np.errstate(all="ignore"):
        assert_array_equal(np.hstack(fast(x)), np.hstack(f(x)))


def test_results_keep_their_types_and_nesting(compiled):
    w = Tensor(np.float32([1, 2]))

    def f(batch, *, gain):
        y = w * batch["x"][0] * gain
        return {"tensor": y, "own": w, "rest": (y.numpy(), y.sum().item(), batch["x"][0].sum(), None, y * y[0].item())}

    def scalars(x):
        return x.sum() > 0, x.sum().item() > 0, x.sum().item() // 2

    assert repr(compiled(scalars)(X)) == repr(scalars(X))
    args = {"x": [np.float32([3, 4])]}
    fast = compiled(f)
    for gain in (2, 3):
        assert repr(fast(args, gain=gain)) == repr(f(args, gain=gain))
    assert fast(args, gain=2)["own"] is w


def test_transforms_and_custom_primitives_compile(compiled):
    cube = primitive(lambda x: x**3, lambda g, out, x: 3 * g * x * x, elementwise=True, name="sum")

    def f(x):
        return np.sum(checkpoint(cube)(x) * x[::-1])

    for transformed in (grad(f), hessian(f), lambda x: jvp(f, (x,), (x,))[1], grad(jit(f))):
        fast = compiled(transformed)
        for x in ([1.0, 2.0], [3.0, -1.0]):
            assert_allclose(fast(np.array(x)), transformed(np.array(x)), rtol=1e-14)


def test_a_gradient_flows_through_a_jit_function_or_is_refused():
    assert grad(jit(np.sin))(0.0) == 1
    assert grad(lambda a: jit(lambda x: x * a)(np.array(3.0)))(1.0) == 3
    prediction = jit(nn.MLP([2, 1]))(X)
    with pytest.raises(RuntimeError, match="came out of a jit function"):
        prediction.sum().backward()


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_debug_sees_inside():
    f = jit(lambda x: np.log(x).sum())
    f(Tensor([1.0]))
    with pytest.raises(FloatingPointError, match="log"), debug():
        f(Tensor([0.0]))


rng, history, counter, total = np.random.default_rng(0), [], {"calls": 0}, np.zeros(2)
batches = iter([np.ones(2)] * 100)


def counts(x):
    counter["calls"] += 1
    return x


def keeps(x):
    global kept
    kept = x


def forgives(x):
    try:
        return np.linalg.cholesky(-np.diag(x))
    except np.linalg.LinAlgError:
        return x


REFUSED = {
    "global random": (lambda x: x + np.random.rand(), "random numbers"),
    "rare random": (lambda x: -x if random.random() < 1e-9 else x, "random numbers"),
    "generator": (lambda x: x + rng.normal(), "autograd.draw"),
    "new generator": (lambda x: x + np.random.default_rng().normal(), "two runs"),
    "clock": (lambda x: x + time.perf_counter_ns(), "two runs"),
    "list": (lambda x: history.append(x), "changes history"),
    "counter": (counts, "changes counter"),
    "iterator": (lambda x: x + next(batches), "changes batches"),
    "captured array": (lambda x: np.add(total, x, out=total), "captured ndarray"),
    "float": (lambda x: float(x[0]), r"\.item\(\)"),
    "asarray": (lambda x: np.asarray(x), "np.stack"),
    "new global": (keeps, "changes kept"),
    "handled error": (forgives, "carries on"),
    "old generator": (lambda x: x + draw(np.random.RandomState(0), "normal"), "default_rng"),
    "keyword": (lambda x: draw(rng, "normal", loc=x), "by position"),
    "print": (lambda x: print(x), "print it outside"),
}


@pytest.mark.parametrize(("f", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_repeated_is_refused_with_the_line(compiled, f, message):
    state = rng.bit_generator.state
    with pytest.raises(JitError, match=message) as refusal:
        compiled(f)(np.ones(2))
    assert "test_jit.py, line" in str(refusal.value)
    assert (history, counter, total.tolist(), rng.bit_generator.state) == ([], {"calls": 0}, [0, 0], state)


def test_a_change_to_a_list_or_dict_argument_is_refused():
    def f(params):
        params["w"] = params["w"] - 1

    with pytest.raises(JitError, match=r"test_jit.py, line .* changes params"):
        jit(f)({"w": np.ones(2)})


def test_an_error_that_the_function_would_catch_is_not_raised_past_it():
    fast = jit(forgives)
    assert_array_equal(fast(-np.ones(2)), np.eye(2))
    with pytest.raises(JitError, match="carries on"):
        fast(np.ones(2))


def test_another_handle_on_updated_numbers_is_followed_or_refused():
    w = Tensor([1.0])
    handle = w.data

    def f(x):
        w.data += 1
        return x * 1

    fast = jit(f)
    assert [fast(x).item() for x in (np.ones(1), handle, handle[:])] == [1, 3, 4]
    with pytest.raises(JitError, match="reads handle"):
        jit(lambda x: f(x) * handle)(np.ones(1))


def test_a_window_on_state_is_read_before_the_state_changes(compiled):
    w = Tensor([1.0, 2.0, 3.0])

    def f():
        windows = np.lib.stride_tricks.sliding_window_view(w.copy(), 2)
        w.data *= 2
        return windows + w[:2]

    assert compiled(f)().tolist() == [[3, 6], [4, 7]]


def test_training_and_evaluation_take_turns_without_new_traces():
    model = nn.Dropout(0.5, rng=0)
    train, evaluate = jit(lambda x: model.train()(x)), jit(lambda x: model.eval()(x))
    for _ in range(3):
        assert_array_equal(evaluate(X), X)
        assert not model.training
        assert set(np.unique(train(X))) <= {0, 2}
        assert model.training
    assert train.traces + evaluate.traces <= 3


def test_a_function_that_never_settles_is_seldom_traced():
    f = jit(lambda x, k: x * k)
    assert [f(np.ones(1), k).item() for k in range(200)] == list(range(200))
    assert PATIENCE < f.traces < PATIENCE + 10


NOTEBOOK = """
class Layer:
    def __init__(self): self.k = START
    def __mul__(self, x): return x * GAIN
    def run(self, x): return helper(x)
def helper(x): return x * helper.k
START = GAIN = helper.k = 1
layer = Layer()
def f(x): return {"loss": layer.run(x) + layer * x + Layer().k + x.size}
"""


def test_a_notebook_is_followed_and_its_other_globals_cost_no_trace():
    cells = {"__name__": "__main__"}
    exec(NOTEBOOK, cells)
    fast = jit(cells["f"])
    changes = ["", "GAIN = 2", "START = 3", "helper.k = 4", "def helper(x): return -x", "Layer.run = lambda _, x: 5"]
    for i, change in enumerate(changes):
        for cell in (change, f"loss = size = {i}"):
            exec(cell, cells)
            assert_array_equal(fast(X)["loss"], cells["f"](X)["loss"])
    assert fast.traces == len(changes)


def test_the_objects_of_other_libraries_are_watched_but_not_their_code():
    matrix = pytest.importorskip("scipy.sparse").csr_array(X)
    fast = jit(lambda x: pytest.fail() if x is None else x * matrix.toarray())
    for value in (2, 2, 3):
        matrix.data[:] = value
        assert_array_equal(fast(X), X * value)
    assert fast.traces == 2


def test_a_captured_matrix_is_stored_once_however_often_it_is_used():
    matrix = np.eye(300)

    def f(h):
        for _ in range(50):
            h = matrix @ h
        return h

    tracemalloc.start()
    jit(f)(np.ones(300))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * matrix.nbytes


def test_long_float32_sums_keep_their_accuracy(compiled):
    columns = np.full((50_000, 2), 0.1, np.float32, order="F")
    totals = compiled(lambda x: (x.sum(0)[0] / 50_000, x[:4000, 0].sum() / 4000))(columns)
    assert_allclose(totals, 0.1, rtol=1e-6)


def test_the_source_reads_as_backprop_and_names_stay_text(compiled):
    step = compiled(Trainer().step)
    step(X, Y)
    if step.backend == "numpy":  # native code fuses the three
        assert step.source.index("# forward") < step.source.index("# backward") < step.source.index("# update")
    assert "dweight1" in step.source
    odd = [Tensor([1.0], name=name) for name in ("x); 1/0 #\n", "np", "lambda", "步", "1", "np", "step", "i0_")]
    assert compiled(lambda x: sum(odd) * x)(np.ones(1)).item() == len(odd)


def test_idle_and_repeated_work_is_dropped():
    f = jit(lambda x: (np.cos(x), np.sin(x) + np.sin(x) * np.exp(Tensor(0.0)))[1])
    assert_array_equal(f(X), 2 * np.sin(X))
    assert [f.source.count(f"np.{name}(") for name in ("sin", "cos", "exp", "multiply")] == [1, 0, 0, 0]


def test_a_small_step_is_one_native_call():
    step = jit(Trainer().step, backend="numba")
    step(X, Y)
    body = step.source.partition("def step")[2]
    assert body.count("native") == 1
    assert set(re.findall(r"np\.(\w+)\(", body)) == {"empty"}


def test_threads_do_not_share_buffers():
    f, wrong = jit(lambda x: (np.sin(x) * 2).sum()), []

    def work(k):
        x = np.full(20_000, float(k))
        wrong.extend(k for _ in range(30) if f(x) != f.__wrapped__(x))

    threads = [threading.Thread(target=work, args=(k,)) for k in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


def test_methods_pickling_and_letting_go():
    class Scaled:
        def __init__(self, k):
            self.k = Tensor([k])

        @jit
        def apply(self, x):
            return self.k * x

    assert [Scaled(k).apply(np.ones(1)).item() for k in (2.0, 3.0)] == [2, 3]
    assert pickle.loads(pickle.dumps(jit(np.exp)))(np.zeros(1)) == 1
    trainer = Trainer()
    gc.disable()
    try:
        jit(trainer.step)(X, Y)
        assert (
            trainer.model[0].weight.storage.read() is trainer.model[0].weight.storage.value
        )  # or eager steps would pay for snapshots
    finally:
        gc.enable()


def test_a_generic_alias_may_be_named():
    vector = list[float]
    assert jit(lambda x: x * len(vector([1.0, 2.0])))(np.ones(1)) == 2


def test_short_cuts_for_large_arrays_are_the_same_as_eager():
    layers = nn.Linear(9, 96), nn.LeakyReLU(), nn.BatchNorm(96), nn.GELU(), nn.LayerNorm(96), nn.Softmax()
    twins = Twins(jit, nn.Sequential(*layers, nn.Linear(96, 50), nn.ReLU(), nn.Sigmoid()), nn.Adam)
    rng = np.random.default_rng(0)
    twins.check(rng.normal(size=(200, 9)), rng.random((200, 50)))
