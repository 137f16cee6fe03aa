"""Gradients of short scientific programs. Each is written once, for any NumPy-like module `xp`."""

import numpy as np


def arithmetic(xp, x):
    return xp.sum(xp.tanh(x) * x + xp.exp(-x * x) / (1 + x**2))


def slicing(xp, x):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def recurrence(xp, weight, h):
    for _ in range(50):
        h = xp.tanh(h @ weight)
    return xp.sum(h)


def batched_einsum(xp, a, b):
    return xp.sum(xp.einsum("bij,bkj->bik", a, b) ** 2)


def row_gather(xp, table, rows):
    return xp.sum(table[rows] ** 2)


def linear_algebra(xp, a, y, identity):
    kernel = a @ a.T + identity
    return xp.sum(y * xp.linalg.solve(kernel, y)) + xp.linalg.slogdet(kernel)[1]


def workloads():
    rng = np.random.default_rng(0)
    normal = rng.standard_normal
    for n in (100, 1_000_000):
        yield f"arithmetic, {n:,}", arithmetic, [normal(n)]
        yield f"slicing, {n:,}", slicing, [normal(n)]
    for rows, n in ((4, 16), (64, 256)):
        yield f"recurrence of 50 steps, {rows} × {n}", recurrence, [normal((n, n)) / n**0.5, normal((rows, n))]
    for batch, n in ((4, 8), (64, 96)):
        yield f"batched einsum, {batch} × {n} × {n}", batched_einsum, [normal((batch, n, n)), normal((batch, n, n))]
    for rows, width in ((32, 8), (4096, 64)):
        yield f"row gather, {rows:,} × {width}", row_gather, [normal((rows, width)), rng.integers(rows, size=rows)]
    for n in (8, 400):
        yield f"solve and slogdet, {n} × {n}", linear_algebra, [normal((n, n)), normal(n), np.eye(n)]


def gradient_of(library, f, arrays):
    """A call that gives the gradient of `f(xp, *arrays)` for the first array."""
    if library == "pytorch":
        import torch

        x, *rest = map(torch.from_numpy, arrays)
        x.requires_grad_()
        return lambda: torch.autograd.grad(f(torch, x, *rest), x)
    if library == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        compiled, on_device = jax.jit(jax.grad(lambda *args: f(jax.numpy, *args))), jax.device_put(arrays)

        def run():
            return compiled(*on_device)

        run.wait = jax.block_until_ready
        return run

    import autograd

    if library == "backward":
        x, *rest = autograd.Tensor(arrays[0], requires_grad=True), *map(autograd.Tensor, arrays[1:])

        def backward():
            x.grad = None
            f(np, x, *rest).backward()

        return backward
    xp = __import__("autograd.numpy").numpy if library == "hips" else np
    gradient = autograd.grad(lambda *args: f(xp, *args))
    if library in ("jit", "numba"):
        gradient = autograd.jit(gradient, backend="numpy" if library == "jit" else library)
    return lambda: gradient(*arrays)


LIBRARIES = "eager", "backward", "jit", "numba", "pytorch", "hips", "jax"


def cases(library):
    for name, f, arrays in workloads() if library in LIBRARIES else ():
        yield name, lambda f=f, arrays=arrays: gradient_of(library, f, arrays)
