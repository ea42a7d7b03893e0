import numpy as np
import pytest
from scipy import optimize, special

from cambium_index.tuning.minimising import expit, minimum


@pytest.mark.parametrize("seed", range(5))
def test_a_logistic_fit_ends_where_scipys_does(seed):
    random = np.random.default_rng(seed)
    features = random.normal(size=(500, 12)) @ random.normal(size=(12, 12))
    labels = features @ random.normal(size=12) + random.normal(size=500) * seed > 0  # separable for seed 0

    def loss(weights):
        odds = features @ weights
        misfit = (np.logaddexp(0, odds) - labels * odds).sum()
        return misfit + 0.01 * weights @ weights, (expit(odds) - labels) @ features + 0.02 * weights

    expected = optimize.minimize(loss, np.zeros(12), jac=True, method="BFGS").x
    assert minimum(loss, np.zeros(12)) == pytest.approx(expected, abs=1e-3)


def test_it_follows_a_valley_that_is_not_convex():
    found = minimum(lambda place: (optimize.rosen(place), optimize.rosen_der(place)), np.array([-1.2, 1.0]))
    assert found == pytest.approx([1, 1], abs=1e-4)


def test_expit_does_not_overflow():
    odds = np.array([-1e4, -30, 0, 2, 1e4])
    assert expit(odds) == pytest.approx(special.expit(odds))
