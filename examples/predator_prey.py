"""Fit the rates of an ODE to noisy counts, by differentiating SciPy's own solver."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from autograd import adapt, jacobian

TRUE_RATES = np.array([1.1, 0.4, 0.1, 0.5])
TIMES = np.linspace(0, 10, 30)


def lotka_volterra(t, populations, birth, predation, conversion, death):
    prey, predators = populations
    return [birth * prey - predation * prey * predators, conversion * prey * predators - death * predators]


def simulate(rates):
    return solve_ivp(lotka_volterra, (0, 10), [10, 5], t_eval=TIMES, args=tuple(rates), rtol=1e-6).y


def main():
    counts = simulate(TRUE_RATES) * np.random.default_rng(0).lognormal(0, 0.05, (2, len(TIMES)))

    def misfit(rates):
        return np.log(simulate(rates) / counts).ravel()

    fit = least_squares(misfit, [1.0, 0.3, 0.15, 0.6], jacobian(adapt(misfit)), bounds=(0, np.inf), xtol=1e-4)
    for name, found, true in zip(["birth", "predation", "conversion", "death"], fit.x, TRUE_RATES, strict=True):
        print(f"{name:>10} {found:.3f}   true: {true}")
    print(f"{fit.njev} Jacobians were taken.")


if __name__ == "__main__":
    main()
