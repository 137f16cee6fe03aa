"""Solve u'' + 0.5 u' + 4 u = 0, with u(0) = 1 and u'(0) = 0, by training a network on the equation alone.

The loss holds the network's second derivative in t, so its gradient for the weights is a third derivative.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import nn
from autograd import grad, no_grad

DAMPING, STIFFNESS, END = 0.5, 4.0, 5.0
OUT = Path("out")

model = nn.MLP([1, 24, 24, 1], rng=0)


def u(t):
    """Built so that the starting conditions hold whatever the weights are."""
    return 1 + np.tanh(t) ** 2 * model(t - END / 2)


def derivative(f):
    """Each output depends on its own t alone, so the gradient of their sum holds every slope."""
    return grad(lambda t: f(t).sum())


def residual(t):
    return derivative(derivative(u))(t) + DAMPING * derivative(u)(t) + STIFFNESS * u(t)


def exact(t):
    decay, frequency = DAMPING / 2, np.sqrt(STIFFNESS - DAMPING**2 / 4)
    return np.exp(-decay * t) * (np.cos(frequency * t) + decay / frequency * np.sin(frequency * t))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for a few hundred steps only")
    steps = 400 if parser.parse_args().quick else 3000

    t, grid = np.linspace(0, END, 50)[:, None], np.linspace(0, END, 301)[:, None]
    optimizer = nn.Adam(model.parameters())
    for step, lr in enumerate(np.geomspace(2e-2, 1e-3, steps)):
        optimizer.lr = lr
        optimizer.zero_grad()
        loss = np.mean(residual(t) ** 2)
        loss.backward()
        optimizer.step()
        if step % (steps // 5) == 0 or step == steps - 1:
            print(f"step {step:>4}   mean squared residual {loss:.2e}")

    with no_grad():
        solution = u(grid).numpy()
    print(f"Largest gap from the exact solution: {np.max(np.abs(solution - exact(grid))):.1e}")

    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(grid, solution, linewidth=3, alpha=0.6, label="network")
    axes.plot(grid, exact(grid), "k--", linewidth=1, label="exact")
    axes.set(xlabel="t", ylabel="u")
    axes.legend(frameon=False)
    OUT.mkdir(exist_ok=True)
    figure.savefig(OUT / "differential_equation.png", dpi=130)
    print(f"Saved {OUT / 'differential_equation.png'}")


if __name__ == "__main__":
    main()
