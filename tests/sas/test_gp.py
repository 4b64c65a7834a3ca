import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from onh_toolkit.sas.gp import TUNING_EYES, GaussianProcess, log_evidence

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(90, 4)), RNG.normal(size=(20, 4))
Y = (X[:, 0] + X[:, 1] ** 2 + RNG.normal(0, 0.5, 90) > 1).astype(int)
LENGTHS = np.array([1.0, 1.5, 3.0, 4.0])


@pytest.mark.filterwarnings("ignore")
def test_ep_and_its_optimum_agree_with_gpy():
    gpy = pytest.importorskip("GPy")
    peer = gpy.models.GPClassification(X, Y[:, None], gpy.kern.RBF(4, 2.5, LENGTHS, ARD=True))
    ours = GaussianProcess.at(X, Y, LENGTHS, 2.5)
    np.testing.assert_allclose(ndtr(ours.probit(NEW)), peer.predict(NEW)[0][:, 0], atol=1e-4)
    assert ours.log_likelihood == pytest.approx(peer.log_likelihood(), abs=1e-4)
    peer.optimize("scg", max_iters=100)
    assert GaussianProcess.fit(X, Y, guarded=False).log_likelihood > peer.log_likelihood() - 0.1


@pytest.mark.parametrize("base_rate", [0.5, 0.8])
def test_every_gradient_agrees_with_finite_differences(base_rate):
    def evidence(kernel):
        return log_evidence(kernel, X, Y, base_rate, np.zeros((2, len(Y))), 1e-10)

    kernel = np.log([*LENGTHS, 2.5])
    numeric = approx_fprime(kernel, lambda each: evidence(each)[0], 1e-6)
    np.testing.assert_allclose(evidence(kernel)[1], numeric, atol=1e-4)
    process = GaussianProcess.at(X, Y, LENGTHS, 2.5, base_rate)
    numeric = approx_fprime(NEW[0], lambda point: process.probit(point[None])[0], 1e-7)
    np.testing.assert_allclose(process.probit_gradient(NEW[0]), numeric, atol=1e-5)


def test_far_from_its_data_it_gives_the_base_rate():
    process = GaussianProcess.fit(X, Y, base_rate=0.78)
    assert ndtr(process.probit(np.full((1, 4), 1e3))) == pytest.approx(0.78)


def test_the_guard_keeps_the_scales_of_pure_noise_together():
    noise, labels = RNG.normal(size=(40, 22)), np.arange(40) % 2
    free, guarded = (GaussianProcess.fit(noise, labels, guarded=g).lengths for g in (False, True))
    assert np.log(guarded).std() < 0.1 < np.log(free).std()


def test_the_interval_holds_95_percent_of_the_exact_posterior():
    """The exact posterior is the prior's draws, weighted by their likelihood."""
    inputs, labels = X[:10], Y[:10]
    scaled = np.vstack([inputs, NEW[:5]]) / LENGTHS
    kernel = 2.5 * np.exp(-cdist(scaled, scaled, "sqeuclidean") / 2)
    draws = np.random.default_rng(1).multivariate_normal(np.zeros(15), kernel, 100_000)
    weights = ndtr(draws[:, :10] * (2 * labels - 1)).prod(axis=1)
    low, high = GaussianProcess.at(inputs, labels, LENGTHS, 2.5).interval(NEW[:5])
    for outside in (draws[:, 10:] < low, draws[:, 10:] > high):
        np.testing.assert_allclose(np.average(outside, 0, weights), 0.025, atol=0.01)


def test_tuning_on_some_of_many_eyes_ignores_their_order():
    rng = np.random.default_rng(2)
    inputs = rng.normal(size=(TUNING_EYES + 60, 4))
    truth = ndtr(1.5 * inputs[:, 0] - inputs[:, 1])
    labels = (rng.random(len(truth)) < truth).astype(int)
    one, other = (GaussianProcess.fit(inputs[::way], labels[::way]) for way in (1, -1))
    np.testing.assert_allclose(one.probit(NEW), other.probit(NEW), atol=1e-8)
    assert np.abs(ndtr(one.probit(inputs)) - truth).mean() < 0.05
