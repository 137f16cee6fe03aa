"""What `nn.watch` adds to training 784-128-10. Watched and plain runs take turns."""

import contextlib
import statistics
import time

import numpy as np

import autograd
import nn

rng = np.random.default_rng(0)
X, y = rng.random((6400, 784), np.float32), rng.integers(10, size=6400)


def seconds(way, steps, is_watched):
    model = nn.MLP([784, 128, 10], "relu", dtype=np.float32, rng=0)
    optimizer = nn.Adam(model.parameters())

    def step(X, y):
        optimizer.zero_grad()
        loss = nn.cross_entropy(model(X), y)
        loss.backward()
        optimizer.step()
        return loss

    step = autograd.jit(step, backend=way) if way in ("numpy", "numba") else step
    step(X[:64], y[:64])
    start = time.perf_counter()
    with nn.watch(model) if is_watched else contextlib.nullcontext():
        if way == "fit":
            options = {"epochs": steps // 100, "batch_size": 64, "progress": False}
            nn.fit(model, X, y, loss=nn.cross_entropy, optimizer=optimizer, **options)
        for k in range(steps * (way != "fit")):
            rows = slice(k % 100 * 64, k % 100 * 64 + 64)
            step(X[rows], y[rows])
    return time.perf_counter() - start


if __name__ == "__main__":
    for way in "eager", "numpy", "numba", "fit":
        for steps in 300, 3000:
            ratios = [seconds(way, steps, True) / seconds(way, steps, False) for _ in range(15 if steps < 1000 else 7)]
            print(f"{way:6} {steps:5} steps: {statistics.median(ratios) - 1:+.0%}")
