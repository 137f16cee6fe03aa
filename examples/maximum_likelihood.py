"""Robust regression with scipy.stats: the gradient finds the estimates, and the Hessian their standard errors."""

import numpy as np
from scipy import stats
from scipy.optimize import minimize

from autograd import adapt, hessian, value_and_grad

TRUTH = {"intercept": 1.0, "slope": 2.0, "scale": 0.5, "df": 4.0}


@adapt
def negative_log_likelihood(parameters, x, y):
    intercept, slope, scale, df = parameters
    return -stats.t.logpdf(y, df, loc=intercept + slope * x, scale=scale).sum()


def main():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = TRUTH["intercept"] + TRUTH["slope"] * x + TRUTH["scale"] * rng.standard_t(TRUTH["df"], len(x))

    bounds = [(None, None), (None, None), (0.01, None), (0.5, None)]
    fit = minimize(value_and_grad(negative_log_likelihood), [0, 0, 1, 10], (x, y), jac=True, bounds=bounds)
    errors = np.sqrt(np.diag(np.linalg.inv(hessian(negative_log_likelihood)(fit.x, x, y))))
    for (name, true), found, error in zip(TRUTH.items(), fit.x, errors, strict=True):
        print(f"{name:>9} {found:.3f} ± {error:.3f}   true: {true}")


if __name__ == "__main__":
    main()
