"""Fit a Gaussian process: the likelihood is plain NumPy, and SciPy minimises it with the engine's gradient."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

from autograd import hessian, value_and_grad

NOISE = 0.2
OUT = Path("out")


def truth(x):
    return np.sin(x) + 0.5 * np.sin(2.3 * x)


def kernel(a, b, length, height):
    return height**2 * np.exp(-0.5 * ((a[:, None] - b) / length) ** 2)


def covariance(x, length, height, noise):
    return kernel(x, x, length, height) + noise**2 * np.eye(len(x))


def negative_log_likelihood(logs, x, y):
    """The parameters are logarithms, which keeps them positive."""
    lower = np.linalg.cholesky(covariance(x, *np.exp(logs)))
    whitened = np.linalg.solve(lower, y)
    return whitened @ whitened / 2 + np.sum(np.log(np.diag(lower))) + len(x) * np.log(2 * np.pi) / 2


def predict(grid, x, y, length, height, noise):
    """The mean and the standard deviation of the function at `grid`."""
    between = kernel(x, grid, length, height)
    weights = np.linalg.solve(covariance(x, length, height, noise), between)
    return y @ weights, np.sqrt(height**2 - np.sum(between * weights, axis=0))


def main():
    rng = np.random.default_rng(0)
    x = rng.uniform(-5, 5, 60)
    y = truth(x) + rng.normal(0, NOISE, x.shape)

    start = np.zeros(3)
    fit = minimize(value_and_grad(negative_log_likelihood), start, args=(x, y), jac=True, method="L-BFGS-B")
    print(f"Negative log likelihood: {negative_log_likelihood(start, x, y):.2f} -> {fit.fun:.2f} in {fit.nit} steps")

    # The curvature at the optimum says how well the data pin each parameter down.
    spreads = np.sqrt(np.diag(np.linalg.inv(hessian(negative_log_likelihood)(fit.x, x, y))))
    for name, log, spread in zip(["length", "height", "noise"], fit.x, spreads, strict=True):
        print(
            f"{name:>6} {np.exp(log):.3f}   95%: {np.exp(log - 1.96 * spread):.3f} to {np.exp(log + 1.96 * spread):.3f}"
        )
    print(f"The true noise is {NOISE}.")

    grid = np.linspace(-6, 6, 300)
    mean, deviation = predict(grid, x, y, *np.exp(fit.x))
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(grid, mean - 1.96 * deviation, mean + 1.96 * deviation, alpha=0.2, label="95% band")
    axes.plot(grid, mean, label="fit")
    axes.plot(grid, truth(grid), "k--", linewidth=1, label="truth")
    axes.plot(x, y, "k.", label="data")
    axes.set(xlabel="x", ylabel="y")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    OUT.mkdir(exist_ok=True)
    figure.savefig(OUT / "gaussian_process.png", dpi=130)
    print(f"Saved {OUT / 'gaussian_process.png'}")


if __name__ == "__main__":
    main()
