"""Derivatives in scientific work. Each job is written once, for any NumPy-like module `xp`."""

import numpy as np


def likelihood(xp, p, x):
    return xp.sum(0.5 * ((x - p[0]) / xp.exp(p[1])) ** 2 + p[1])


def swing(xp, p, angle, speed):
    speed = speed - 0.01 * (p[0] * xp.sin(angle) + p[1] * speed)
    return angle + 0.01 * speed, speed


def pendulum(xp, p):
    state = p[2], p[3]
    if xp.__name__ == "jax.numpy":  # at its best
        from jax import lax

        return lax.scan(lambda state, _: (swing(xp, p, *state), None), state, length=300)[0][0]
    for _ in range(300):
        state = swing(xp, p, *state)
    return state[0]


def stencil(xp, u):
    return xp.sum((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]) ** 2)


def pairwise(xp, x):
    squared = xp.sum((x[:, None, :] - x[None, :, :]) ** 2, axis=-1)
    return xp.sum(1 / xp.sqrt(squared + 0.1))


def wave_packet(xp, x):
    return xp.sum(xp.exp(-0.5 * x**2) * (1 + x) / (2 + x**2))


def rosenbrock(xp, x):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def logistic(xp, w, x, y):
    return xp.mean(xp.log1p(xp.exp(-y * (x @ w)))) + 0.01 * xp.sum(w**2)


def mixture(xp, means, x):
    scores = -0.5 * xp.sum((x[:, None, :] - means) ** 2, axis=-1)
    return xp.sum(xp.log(xp.sum(xp.exp(scores), axis=1)))


def gaussian_process(xp, p, distances, y, identity):
    kernel = xp.exp(p[0] - distances * xp.exp(p[1])) + xp.exp(p[2]) * identity
    return xp.sum(y * xp.linalg.solve(kernel, y)) + xp.linalg.slogdet(kernel)[1]


def network_dynamics(xp, x, a):
    return xp.tanh(a @ x) * x - x**3


def residuals(xp, p, t):
    return p[0] * xp.exp(-p[1] * t) * xp.cos(p[2] * t + p[3])


def sample_loss(xp, weights, x, y):
    return xp.sum((xp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


def workloads():
    """Each job's name, its kind of derivative, its function and its arrays. The derivative is for the first."""
    normal = np.random.default_rng(0).standard_normal
    t, rows = np.linspace(0, 5, 150), (normal((300, 60)), np.sign(normal(300)))
    yield "likelihood of 100 points", "grad", likelihood, [normal(2), normal(100)]
    yield "pendulum, 300 steps", "grad", pendulum, [np.array([2, 0.1, 1, 0])]
    yield "stencil, 700 × 700", "grad", stencil, [normal((700, 700))]
    yield "pairwise energy, 400 points", "grad", pairwise, [normal((400, 3))]
    yield "wave packet, 500,000", "grad", wave_packet, [normal(500_000)]
    yield "Rosenbrock, 1,000,000", "grad", rosenbrock, [normal(1_000_000)]
    yield (
        "logistic regression, 5,000 × 50",
        "grad",
        logistic,
        [normal(50) / 7, normal((5000, 50)), np.sign(normal(5000))],
    )
    yield "mixture, 2,000 × 8 × 4", "grad", mixture, [normal((8, 4)), normal((2000, 4))]
    yield "Gaussian process, 150", "grad", gaussian_process, [normal(3), (t[:, None] - t) ** 2, np.sin(t), np.eye(150)]
    yield "Jacobian, 200 × 200", "jacobian", network_dynamics, [normal(200), normal((200, 200)) / 14]
    yield "Jacobian, 150 × 4", "jacobian", residuals, [normal(4), t]
    yield "Hessian of a regression, 60", "hessian", logistic, [normal(60) / 8, *rows]
    yield "Hessian of Rosenbrock, 100", "hessian", rosenbrock, [normal(100)]
    yield "jvp, 200", "jvp", network_dynamics, [normal(200), normal((200, 200)) / 14]
    yield "hvp, 5,000 × 50", "hvp", logistic, [normal(50) / 7, normal((5000, 50)), np.sign(normal(5000))]
    weights = [normal((20, 32)), normal((32, 3))]
    yield "per-sample gradients, 500", "vmap", sample_loss, [weights, normal((500, 20)), normal((500, 3))]


def _transformed(of, kind, f, is_tall=False):
    """The derivative of `f`, from a module that has JAX's names for them."""
    jacobian = getattr(of, "jacfwd" if is_tall else "jacrev", None) or of.jacobian

    def along_x(g):
        return lambda x, *rest: of.jvp(lambda x: g(x, *rest), (x,), (x,))[1]

    def hvp(x, *rest):
        return of.vjp(lambda x: of.grad(f)(x, *rest), x)[1](x)

    return {
        "grad": lambda: of.grad(f),
        "jacobian": lambda: jacobian(f),
        "hessian": lambda: of.hessian(f),
        "jvp": lambda: along_x(f),
        "hvp": lambda: hvp,
        "vmap": lambda: of.vmap(of.grad(f), (None, 0, 0)),
    }[kind]()


def pytorch(kind, f, arrays):
    """Both of PyTorch's interfaces, where both apply."""
    import torch

    x, *rest = [torch.from_numpy(a) if type(a) is not list else [*map(torch.from_numpy, a)] for a in arrays]

    def g(*args):
        return f(torch, *args)

    if kind in ("grad", "hvp"):
        v, x = x, x.clone().requires_grad_()
        if kind == "grad":
            return [lambda: torch.autograd.grad(g(x, *rest), x)]
        return [lambda: torch.autograd.grad(torch.autograd.grad(g(x, *rest), x, create_graph=True), x, v)]
    choices = [_transformed(torch.func, kind, g, is_tall) for is_tall in (False, True)[: 1 + (kind == "jacobian")]]
    choices += [torch.func.jacrev(torch.func.grad(g))] * (kind == "hessian")
    return [lambda derivative=derivative: derivative(x, *rest) for derivative in choices]


def hips(kind, f, arrays):
    import autograd.numpy as anp

    import autograd

    def g(*args):
        return f(anp, *args)

    x = arrays[0]
    if kind == "jvp":
        return [lambda: autograd.make_jvp(g)(*arrays)(x)]
    if kind == "hvp":
        return [lambda: autograd.hessian_vector_product(g)(*arrays, x)]
    return [] if kind == "vmap" else [lambda: getattr(autograd, kind)(g)(*arrays)]


def jax(kind, f, arrays):
    import jax

    jax.config.update("jax_enable_x64", True)
    on_device, runs = jax.device_put(arrays), []
    for is_tall in (False, True)[: 1 + (kind == "jacobian")]:
        compiled = jax.jit(_transformed(jax, kind, lambda *args: f(jax.numpy, *args), is_tall))
        runs.append(lambda compiled=compiled: compiled(*on_device))
        runs[-1].wait = jax.block_until_ready
    return runs


def glassgrad(kind, f, arrays, backend=None):
    import autograd

    derivative = _transformed(autograd, kind, lambda *args: f(np, *args))
    derivative = autograd.jit(derivative, backend=backend) if backend else derivative
    return [lambda: derivative(*arrays)]


def cases(library, only=None):
    """(job, builder) pairs. Of several for one job, the fastest counts."""
    build = {
        "eager": glassgrad,
        "jit": lambda *job: glassgrad(*job, "numpy"),
        "numba": lambda *job: glassgrad(*job, "numba"),
    }.get(library) or globals()[library]
    for name, *job in workloads():
        for call in build(*job) if only in (None, name) else ():
            yield name, lambda call=call: call
