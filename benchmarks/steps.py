"""One whole training step (zero_grad, forward, loss, backward, update), written the usual way for each library."""

import itertools
from typing import NamedTuple

import numpy as np

RATE = 1e-3


class Network(NamedTuple):
    sizes: tuple
    batch: int
    optimizer: str
    kind: str = "dense"

    @property
    def is_xor(self):
        return self.sizes == (2, 8, 1)

    def __str__(self):
        name = "-".join(map(str, self.sizes)) if self.kind == "dense" else self.kind
        return f"{name}, batch {self.batch}, {self.optimizer}"

    def batches(self):
        """Enough random batches that the network can't learn them by heart and so have no gradient."""
        if self.is_xor:
            return [(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0.0], [1], [1], [0]]))]
        rng = np.random.default_rng(0)
        shape = self.batch, *(self.sizes[:1] if self.kind == "dense" else self.sizes[:-1])
        inputs = [rng.standard_normal(shape, np.float32) for _ in range(4)]
        return [(inputs[k % 4], rng.integers(self.sizes[-1], size=self.batch)) for k in range(64)]

    def weights(self):
        rng, dtype = np.random.default_rng(1), np.float64 if self.is_xor else np.float32
        pairs = [(rng.normal(0, m**-0.5, (m, n)), np.zeros(n)) for m, n in itertools.pairwise(self.sizes)]
        return [array.astype(dtype) for pair in pairs for array in pair]


NETWORKS = [
    Network((2, 8, 1), 4, "SGD"),
    Network((64, 32, 10), 32, "Adam"),
    Network((20, 50, 50, 3), 16, "Adam"),
    Network((13, 24, 5), 100, "SGD"),
    Network((784, 128, 10), 64, "Adam"),
    Network((784, 1024, 1024, 10), 256, "SGD"),
    Network((1, 28, 28, 10), 64, "Adam", "convolution"),
    Network((64, 64, 10), 32, "Adam", "attention"),
]


def feed(step, batches):
    supply = itertools.cycle(batches)
    return lambda: step(*next(supply))


def training_step(model, criterion, optimizer):
    """The very same lines for glassgrad and for PyTorch."""

    def step(x, y):
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def attend(x, projections, softmax):
    """Four heads of self-attention, then the mean over positions."""
    rows, length, width = x.shape
    q, k, v = (project(x).reshape(rows, length, 4, width // 4).swapaxes(1, 2) for project in projections)
    mixed = softmax((q * (width // 4) ** -0.5) @ k.swapaxes(-1, -2)) @ v
    return mixed.swapaxes(1, 2).reshape(rows, length, width).mean(1)


def convolutional(nn, **options):
    first = nn.Conv2d(1, 16, 3, padding=1, **options), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(16, 32, 3, padding=1, **options), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 7 * 7, 10, **options))


def attention(nn, module_list, softmax, **options):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.projections = module_list([nn.Linear(64, 64, **options) for _ in range(3)])
            self.head = nn.Linear(64, 10, **options)

        def forward(self, x):
            return self.head(attend(x, self.projections, softmax))

    return Attention()


def dense_model(net, library):
    if library == "pytorch":
        from torch import nn

        layers = [layer for pair in itertools.pairwise(net.sizes) for layer in (nn.Linear(*pair), nn.Tanh())][:-1]
        model = nn.Sequential(*layers, nn.Sigmoid()).double() if net.is_xor else nn.Sequential(*layers)
    else:
        import nn

        model = nn.MLP(net.sizes, output="sigmoid" if net.is_xor else None, dtype=net.weights()[0].dtype)
        for parameter, value in zip(model.parameters(), net.weights(), strict=True):
            parameter.data = value
    return model


def glassgrad(net, backend=None):
    import autograd
    import nn

    if net.kind == "dense":
        model = dense_model(net, "glassgrad")
    elif net.kind == "convolution":
        model = convolutional(nn, dtype=np.float32)
    else:
        model = attention(nn, list, nn.softmax, dtype=np.float32)
    optimizer = getattr(nn, net.optimizer)(model.parameters(), RATE)
    criterion = nn.mse_loss if net.is_xor else nn.cross_entropy
    step = training_step(model, criterion, optimizer)
    return feed(autograd.jit(step, backend=backend) if backend else step, net.batches())


def pytorch(net, **setting):
    import torch
    from torch import nn

    if net.kind == "dense":
        model = dense_model(net, "pytorch")
    elif net.kind == "convolution":
        model = convolutional(nn)
    else:
        model = attention(nn, nn.ModuleList, lambda x: x.softmax(-1))
    optimizer = getattr(torch.optim, net.optimizer)(model.parameters(), RATE, **setting)
    criterion = nn.functional.mse_loss if net.is_xor else nn.functional.cross_entropy
    step = training_step(model, criterion, optimizer)
    return feed(step, [tuple(map(torch.from_numpy, batch)) for batch in net.batches()])


def dense_loss(xp, net, weights, x, y):
    for weight, bias in zip(weights[:-2:2], weights[1::2], strict=False):
        x = xp.tanh(x @ weight + bias)
    z = x @ weights[-2] + weights[-1]
    if net.is_xor:
        return xp.mean((1 / (1 + xp.exp(-z)) - y) ** 2)
    z = z - xp.max(z, axis=1, keepdims=True)
    return xp.mean(xp.log(xp.sum(xp.exp(z), axis=1)) - z[np.arange(len(y)), y])


def initial_state(net):
    return net.weights(), [0 * w for w in net.weights()], [0 * w for w in net.weights()], 0.0


def updated(net, state, gradients):
    weights, means, squares, t = state
    if net.optimizer == "SGD":
        return [w - RATE * g for w, g in zip(weights, gradients, strict=True)], [], [], t
    t = t + 1
    means = [0.9 * m + 0.1 * g for m, g in zip(means, gradients, strict=True)]
    squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, gradients, strict=True)]
    rate, scale = RATE / (1 - 0.9**t), 1 / (1 - 0.999**t)
    moves = [rate * m / ((scale * v) ** 0.5 + 1e-8) for m, v in zip(means, squares, strict=True)]
    return [w - move for w, move in zip(weights, moves, strict=True)], means, squares, t


def functional(net, gradient):
    state = initial_state(net)

    def step(x, y):
        nonlocal state
        state = updated(net, state, gradient(state[0], x, y))

    return feed(step, net.batches())


def hips(net):
    import autograd.numpy as anp

    import autograd

    return functional(net, autograd.grad(lambda weights, x, y: dense_loss(anp, net, weights, x, y)))


def mygrad(net):
    import mygrad as mg

    mg.turn_memory_guarding_off()  # its own advice for speed

    def gradient(weights, x, y):
        tensors = [mg.astensor(w) for w in weights]
        dense_loss(mg, net, tensors, x, y).backward()
        return [t.grad for t in tensors]

    return functional(net, gradient)


def jax(net):
    import jax

    jax.config.update("jax_enable_x64", net.is_xor)

    def whole_step(state, x, y):
        loss, gradients = jax.value_and_grad(lambda weights: dense_loss(jax.numpy, net, weights, x, y))(state[0])
        return updated(net, state, gradients), loss

    compiled, state = jax.jit(whole_step, donate_argnums=0), jax.device_put(initial_state(net))

    def step(x, y):
        nonlocal state
        state, loss = compiled(state, x, y)
        return loss

    run = feed(step, jax.device_put(net.batches()))
    run.wait = jax.block_until_ready  # once per timed run, so that JAX may work ahead
    return run


def by_hand(net):
    from nn import reference

    weights = reference.xor_weights()
    return feed(lambda x, y: reference.xor_step(weights, x, y, RATE), net.batches())


def matmuls(net):
    """The products that a step can't do without, into ready buffers."""
    weights = net.weights()[::2]
    values = [np.ones((net.batch, size), weights[0].dtype) for size in net.sizes]
    products = []
    for k, weight in enumerate(weights):
        products += [(values[k], weight), (values[k].T, values[k + 1])] + [(values[k + 1], weight.T)] * (k > 0)
    calls = [(a, b, a @ b) for a, b in products]
    return lambda: [np.matmul(a, b, out) for a, b, out in calls]


def cases(library):
    """(workload, builder) pairs. Of several with one workload, the fastest counts."""
    for net in NETWORKS:
        builders = {
            "eager": [glassgrad],
            "jit": [lambda net: glassgrad(net, "numpy")],
            "numba": [lambda net: glassgrad(net, "numba")],
            "pytorch": [lambda net, s=s: pytorch(net, **s) for s in ({}, {"foreach": True}, {"fused": True})],
        }
        if net.kind == "dense":
            builders |= {"hips": [hips], "mygrad": [mygrad], "jax": [jax], "matmuls": [matmuls]}
        if net.is_xor:
            builders["by hand"] = [by_hand]
        for build in builders.get(library, []):
            yield str(net), lambda build=build, net=net: build(net)
