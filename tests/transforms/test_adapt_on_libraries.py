"""`adapt` on unedited functions of SciPy, statsmodels and scikit-learn, against finite differences."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import constants, integrate, interpolate, linalg, optimize, signal, sparse, special, stats
from scipy.spatial import distance
from sklearn import covariance, metrics, preprocessing
from sklearn.gaussian_process import kernels
from sklearn.metrics import pairwise
from sklearn.utils import extmath
from statsmodels.regression import linear_model
from statsmodels.robust import norms, scale
from statsmodels.stats import moment_helpers, stattools, weightstats
from statsmodels.tools import eval_measures
from statsmodels.tsa import stattools as series
from statsmodels.tsa import tsatools
from statsmodels.tsa.statespace import tools as statespace

from autograd import adapt, value_and_grad

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

rng = np.random.default_rng(0)
V, U, M, N = rng.uniform(0.2, 0.9, 6), rng.uniform(0.2, 0.9, 6), rng.normal(size=(6, 3)), rng.normal(size=(4, 3))
S, B = M.T @ M + np.eye(3), rng.normal(size=3) / 3
DESIGN, COUNTS = rng.normal(size=(30, 3)), rng.poisson(2, 30)
LABELS, TIMES = np.array([0, 1, 1, 0, 1, 0]), np.cumsum(U)
SPARSE = sparse.random_array((5, 6), density=0.5, rng=0)


CASES = {
    "rosen": (optimize.rosen, V),
    "rosen_der": (optimize.rosen_der, V),
    "rosen_hess": (optimize.rosen_hess, V),
    "rosen_hess_prod": (lambda x: optimize.rosen_hess_prod(x, U), V),
    "logsumexp": (lambda x: special.logsumexp(x, 1, b=np.abs(M)), M),
    "softmax": (special.softmax, M),
    "log_softmax": (lambda x: special.log_softmax(x, 0), M),
    "polygamma": (lambda x: special.polygamma(2, x), V),
    "multigammaln": (lambda x: special.multigammaln(x + 2, 3), V),
    "norm.logpdf": (lambda p: stats.norm.logpdf(U, p[0], p[1]), V),
    "frozen norm": (lambda p: stats.norm(p[0], p[1]).cdf(U), V),
    "gamma.logpdf": (lambda p: stats.gamma.logpdf(U, p[0], scale=p[1]), V),
    "beta.pdf": (lambda p: stats.beta.pdf(U, p[0], p[1]), V),
    "t.logpdf": (lambda p: stats.t.logpdf(U, 9 * p[0], p[1], p[2]), V),
    "nbinom.logpmf": (lambda p: stats.nbinom.logpmf(COUNTS, 5 * p[0], p[1]), V),
    "multivariate_normal": (lambda a: stats.multivariate_normal.logpdf(N, a[0], a), S),
    "dirichlet.logpdf": (lambda a: stats.dirichlet.logpdf(U / U.sum(), a), V),
    "entropy": (lambda p: stats.entropy(p, U), V),
    "zscore": (stats.zscore, V),
    "skew": (stats.skew, M),
    "kurtosis": (stats.kurtosis, V),
    "gmean": (stats.gmean, V),
    "hmean": (stats.hmean, V),
    "sem": (stats.sem, V),
    "variation": (stats.variation, V),
    "trim_mean": (lambda x: stats.trim_mean(x, 0.2), V),
    "boxcox_llf": (lambda p: stats.boxcox_llf(p[0], U), V),
    "pearsonr": (lambda x: stats.pearsonr(x, U).statistic, V),
    "linregress": (lambda y: stats.linregress(TIMES, y).slope, V),
    "simpson": (lambda y: integrate.simpson(y, x=TIMES), V),
    "cumulative_trapezoid": (lambda y: integrate.cumulative_trapezoid(y, TIMES, initial=0), V),
    "romb": (lambda y: integrate.romb(y[:5]), V),
    "fixed_quad": (lambda p: integrate.fixed_quad(lambda t: np.exp(p[0] * t), 0, p[1])[0], V),
    "solve_ivp": (lambda p: integrate.solve_ivp(lambda t, y: [y[1], -p[0] * y[0]], (0, 2), [1, 0], t_eval=[1, 2]).y, V),
    "DOP853": (lambda p: integrate.solve_ivp(lambda t, y: -y * y, (0, 2), p, "DOP853").y[:, -1], V),
    "expm": (linalg.expm, S / 5),
    "cho_solve": (lambda a: linalg.cho_solve(linalg.cho_factor(a), B), S),
    "block_diag": (lambda a: linalg.block_diag(a, 2 * a), S),
    "toeplitz": (linalg.toeplitz, V),
    "sparse": (lambda x: SPARSE @ x, V),
    "cosine": (lambda x: distance.cosine(x, U), V),
    "minkowski": (lambda x: distance.minkowski(x, U, 3), V),
    "mahalanobis": (lambda x: distance.mahalanobis(x, N[0], S), B),
    "jensenshannon": (lambda x: distance.jensenshannon(x, U), V),
    "canberra": (lambda x: distance.canberra(x, U), V),
    "cdist": (lambda x: distance.cdist(x, N), M),
    "gausspulse": (lambda t: signal.gausspulse(t, fc=2), V),
    "chirp": (lambda t: signal.chirp(t, 1, 2, 3), V),
    "lfilter": (lambda x: signal.lfilter([1], [1, 0.5], x), V),
    "interp1d": (lambda y: interpolate.interp1d(TIMES, y)(TIMES[:-1] + 0.1), V),
    "convert_temperature": (lambda x: constants.convert_temperature(x, "C", "F"), V),
    "Logit.loglike": (sm.Logit(COUNTS > 1, DESIGN).loglike, B),
    "Logit.score": (sm.Logit(COUNTS > 1, DESIGN).score, B),
    "Probit.loglike": (sm.Probit(COUNTS > 1, DESIGN).loglike, B),
    "Poisson.loglike": (sm.Poisson(COUNTS, DESIGN).loglike, B),
    "MNLogit.loglike": (sm.MNLogit(COUNTS % 3, DESIGN).loglike, V),
    "OLS.loglike": (sm.OLS(COUNTS, DESIGN).loglike, B),
    "GLM.loglike": (sm.GLM(COUNTS + 1.0, DESIGN, sm.families.Gamma(sm.families.links.Log())).loglike, B),
    "deviance": (lambda mu: sm.families.Poisson().deviance(COUNTS[:6], mu), V),
    "HuberT": (norms.HuberT(0.5).rho, V),
    "TukeyBiweight": (norms.TukeyBiweight().rho, V),
    "mad": (scale.mad, V),
    "durbin_watson": (stattools.durbin_watson, V),
    "jarque_bera": (lambda x: stattools.jarque_bera(x)[0], V),
    "cov2corr": (moment_helpers.cov2corr, S),
    "DescrStatsW": (lambda x: weightstats.DescrStatsW(x, U).var, V),
    "rmse": (lambda x: eval_measures.rmse(x, U), V),
    "acf": (lambda x: series.acf(x, nlags=3), V),
    "yule_walker": (lambda x: linear_model.yule_walker(x, 2)[0], V),
    "lagmat": (lambda x: tsatools.lagmat(x, 2), V),
    "constrain_stationary": (statespace.constrain_stationary_univariate, V),
    "mean_squared_error": (lambda x: metrics.mean_squared_error(U, x), V),
    "r2_score": (lambda x: metrics.r2_score(U, x), V),
    "log_loss": (lambda p: metrics.log_loss(LABELS, p), V),
    "mean_pinball_loss": (lambda x: metrics.mean_pinball_loss(U, x, alpha=0.2), V),
    "mean_poisson_deviance": (lambda x: metrics.mean_poisson_deviance(U, x), V),
    "rbf_kernel": (lambda x: pairwise.rbf_kernel(x, N), M),
    "polynomial_kernel": (lambda x: pairwise.polynomial_kernel(x, N), M),
    "cosine_similarity": (lambda x: pairwise.cosine_similarity(x, N), M),
    "euclidean_distances": (lambda x: pairwise.euclidean_distances(x, N), M),
    "DotProduct": (kernels.DotProduct(), M),
    "scale": (preprocessing.scale, M),
    "normalize": (preprocessing.normalize, M),
    "extmath.softmax": (extmath.softmax, M),
    "empirical_covariance": (covariance.empirical_covariance, M),
    "shrunk_covariance": (covariance.shrunk_covariance, S),
    "log_likelihood": (lambda a: covariance.log_likelihood(S, a), S),
}
REFUSED = {"cdist": "cdist_euclidean", "lfilter": "_linear_filter"}  # and the name that the error gives


@pytest.mark.parametrize("name", CASES)
def test_it_is_differentiated_or_refused_by_name(name):
    f, x = CASES[name]
    weights = np.random.default_rng(1).normal(size=np.shape(f(x.copy())))

    def total(x):
        return np.sum(f(x) * weights)

    if name in REFUSED:
        with pytest.raises(TypeError, match=REFUSED[name]):
            value_and_grad(adapt(total))(x)
        return
    value, gradient = value_and_grad(adapt(total))(x)
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    assert_allclose(value, total(x.copy()), rtol=1e-10)
    assert_allclose(gradient.ravel(), [(total(x + h) - total(x - h)) / 2e-6 for h in steps], rtol=1e-5, atol=1e-6)
    assert_allclose(adapt(f)(x.copy()), f(x.copy()), rtol=1e-10, atol=1e-12, strict=True)
