"""The slips that students make in a model and in a loop, and the sound code that looks like them."""

import numpy as np
import pytest

import nn
from autograd import Tensor, jit, no_grad

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 4))
Y = np.argmax(X[:, :3], axis=1)


class Net(nn.Module):
    def __init__(self, middle=np.tanh, end=lambda z: z):
        self.first, self.last, self.middle, self.end = nn.Linear(4, 16, rng=0), nn.Linear(16, 3, rng=1), middle, end

    def forward(self, x):
        return self.end(self.last(self.middle(self.first(x))))


def diagnosis(model, history=None, y=Y):
    return nn.diagnose(model, X, y, loss=nn.cross_entropy, history=history)


def by_hand_softmax(z):
    return np.exp(z) / np.exp(z).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("model", "code", "words"),
    [
        (Net(lambda z: np.tanh(z).detach()), "no-gradient", "first.weight, first.bias"),
        (Net(lambda z: np.tanh(z.data)), "no-gradient", "np.tanh(z.data)"),
        (Net(np.sign), "no-gradient", "first.weight"),
        (Net(end=lambda z: z.numpy()), "no-gradient", "last.weight"),
        (Net(lambda z: np.tanh(nn.Linear(16, 16)(z))), "unregistered-parameter", "nn.Linear(16, 16)"),
        (Net(end=lambda z: nn.softmax(z, axis=0)), "rows-mixed", "first at a softmax"),
        (Net(lambda z: np.tanh(z.T.reshape(z.shape))), "rows-mixed", "reshape"),
        (Net(end=nn.Softmax()), "double-softmax", "already probabilities"),
        (Net(end=by_hand_softmax), "double-softmax", "np.exp(z)"),
        (Net(end=lambda z: 100 * z), "overconfident-start", "even odds would score 1.099"),
    ],
)
def test_slips_in_a_model(model, code, words):
    first = diagnosis(model)[0]
    assert first.code == code and words in first.evidence


@pytest.mark.parametrize(
    "model",
    [
        Net(),
        Net(nn.Sequential(nn.BatchNorm(16), nn.Tanh(), nn.Dropout(0.5))),
        Net(lambda z: np.tanh(z) * (RNG.random(z.shape) > 0.5)),
        Net(end=nn.log_softmax),
        Net(lambda z: z + (np.sign(z) - z).detach() + np.tanh(z)),
    ],
)
def test_sound_models(model):
    assert not diagnosis(model)


def test_a_sigmoid_before_a_loss_that_takes_logits():
    model = nn.MLP([4, 8, 1], output="sigmoid", rng=0)
    assert nn.diagnose(model, X, Y[:, None] > 0, loss=nn.binary_cross_entropy_with_logits)[0].code == "double-softmax"


def sound(model, optimizer, x, y, k):
    optimizer.zero_grad()
    nn.cross_entropy(model(x), y).backward()
    optimizer.step()


def no_step(model, optimizer, x, y, k):
    optimizer.zero_grad()
    nn.cross_entropy(model(x), y).backward()


def cleared_too_soon(model, optimizer, x, y, k):
    nn.cross_entropy(model(x), y).backward()
    optimizer.zero_grad()
    optimizer.step()


OTHER = nn.SGD(Net().parameters(), 0.1)


def another_optimizer(model, optimizer, x, y, k):
    sound(model, OTHER, x, y, k)


def no_zero_grad(model, optimizer, x, y, k):
    nn.cross_entropy(model(x), y).backward()
    optimizer.step()


def zero_grad_each_epoch(model, optimizer, x, y, k):
    if k % 8 == 0:
        optimizer.zero_grad()
    no_zero_grad(model, optimizer, x, y, k)


def flipped(model, optimizer, x, y, k):
    no_step(model, optimizer, x, y, k)
    for p in model.parameters():
        p.data += 0.1 * p.grad


def negated(model, optimizer, x, y, k):
    optimizer.zero_grad()
    (-nn.cross_entropy(model(x), y)).backward()
    optimizer.step()


def evaluates(model, optimizer, x, y, k):
    sound(model, optimizer, x, y, k)
    with no_grad():
        model(X)


def evaluates_with_a_graph(model, optimizer, x, y, k):
    model(X).data.argmax(1)
    sound(model, optimizer, x, y, k)


def shuffles_only_x(model, optimizer, x, y, k):
    sound(model, optimizer, RNG.permutation(x), y, k)


def accumulates(model, optimizer, x, y, k):
    (nn.cross_entropy(model(x), y) / 3).backward()
    if k % 3 == 2:
        optimizer.step()
        optimizer.zero_grad()


def evaluates_properly(model, optimizer, x, y, k):
    sound(model.train(), optimizer, x, y, k)
    model.eval()(X)


def runs_it_twice(model, optimizer, x, y, k):
    optimizer.zero_grad()
    sum(nn.cross_entropy(model(x), y) for _ in range(2)).backward()
    optimizer.step()


def lends_itself_to_another_loss(model, optimizer, x, y, k):
    """As a GAN's critic does."""
    sound(model, optimizer, x, y, k)
    nn.cross_entropy(model(Tensor(x, requires_grad=True)), y).backward()


def has_a_penalty_of_its_own(model, optimizer, x, y, k):
    no_step(model, optimizer, x, y, k)
    (1e-4 * np.sum(model.first.weight**2)).backward()
    optimizer.step()


def goes_forward_twice_first(model, optimizer, x, y, k):
    optimizer.zero_grad()
    one = nn.cross_entropy(model(x), y)
    two = nn.cross_entropy(model(x), y)
    one.backward(), two.backward()
    optimizer.step()


def ends_with_a_saliency_map(model, optimizer, x, y, k):
    sound(model, optimizer, x, y, k)
    if k == 159:
        model(x).backward(np.ones((len(x), 3)))


def forgets_the_minus(model, optimizer, x, y, k):
    optimizer.zero_grad()
    nn.log_softmax(model(x))[np.arange(len(y)), y].mean().backward()
    optimizer.step()


def accumulates_for_ever(model, optimizer, x, y, k):
    (nn.cross_entropy(model(x), y) / 40).backward()
    if k % 40 == 39:
        optimizer.step()


def watched(step, compiled=False):
    model = Net(nn.Sequential(nn.Tanh(), nn.Dropout(0.1, rng=0)))
    optimizer = nn.SGD(model.parameters(), 0.2)
    step = jit(step) if compiled else step
    with nn.watch(model) as run:
        for k in range(160):
            step(model, optimizer, X[k % 8 :: 8], Y[k % 8 :: 8], 0 if compiled else k)
    return diagnosis(model, run), run.findings


SLIPS = [
    (no_step, "never-updated", "Call optimizer.step()"),
    (cleared_too_soon, "never-updated", "(`optimizer.zero_grad()`), before the update"),
    (another_optimizer, "never-updated", "does not move this model"),
    (no_zero_grad, "gradients-not-reset", "nn.cross_entropy(model(x), y).backward()"),
    (flipped, "climbing", "along the gradient"),
    (negated, "climbing", "minus the loss"),
    (evaluates, "dropout-in-evaluation", "(`model(X)`)"),
]


@pytest.mark.parametrize(
    ("step", "code", "words"),
    [
        *SLIPS,
        (zero_grad_each_epoch, "gradients-not-reset", "zero_grad"),
        (evaluates_with_a_graph, "dropout-in-evaluation", "argmax"),
        (forgets_the_minus, "climbing", "minus the loss"),
        (accumulates_for_ever, "gradients-not-reset", "zero_grad"),
        (shuffles_only_x, "not-learning", "one permutation"),
    ],
)
def test_slips_in_a_loop(step, code, words):
    for findings in watched(step):
        assert [finding.code for finding in findings] == [code] and words in str(findings[0])


@pytest.mark.parametrize(("step", "code", "words"), SLIPS)
def test_slips_in_a_compiled_loop(step, code, words):
    assert watched(step, compiled=True)[0][0].code == code


@pytest.mark.parametrize(
    "step",
    [
        sound,
        accumulates,
        evaluates_properly,
        runs_it_twice,
        lends_itself_to_another_loss,
        has_a_penalty_of_its_own,
        goes_forward_twice_first,
        ends_with_a_saliency_map,
    ],
)
def test_sound_loops(step):
    assert watched(step) == ([], [])


@pytest.mark.parametrize("epochs", [5, 40])
def test_shuffled_labels_are_not_learned_in_any_history(epochs):
    model, y = Net(), np.random.default_rng(1).permutation(Y)
    optimizer = nn.Adam(model.parameters(), 0.01)
    history = nn.fit(
        model, X, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=epochs, batch_size=32, rng=0, progress=False
    )
    (finding,) = diagnosis(model, history, y)
    assert finding.code == "not-learning" and "no more similar targets" in finding.evidence
