import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from edgeface.biometrics.bounds import Rate, compute_binomial_bounds, format_percent


def build_rate(errors, trials):
    return Rate.from_counts(np.asarray(errors).tolist(), np.asarray(trials).tolist())


@given(st.sampled_from([1, 2, 7, 100, 5_000, 1_000_000]), st.floats(0, 1))
def test_binomial_bounds_agree_with_scipy(trials, share):
    errors = round(share * trials)
    expected = binomtest(errors, trials).proportion_ci(0.95, method="exact")
    assert compute_binomial_bounds(errors, trials) == pytest.approx(expected, rel=1e-5, abs=1e-10)


@pytest.mark.parametrize("errors", [0, 1, 17, 49, 50])
def test_rate_with_one_trial_a_person_has_binomial_bounds(errors):
    rate = build_rate((np.arange(50) < errors).astype(int), np.ones(50, int))
    assert (rate.compute_lower_bound(), rate.compute_upper_bound()) == pytest.approx(
        compute_binomial_bounds(errors, 50), abs=1e-9
    )


def test_rate_bound_ignores_repeated_trials():
    assert build_rate([0] * 20, [10_000] * 20).compute_upper_bound() == pytest.approx(
        compute_binomial_bounds(0, 20)[1]
    )


def test_rate_bound_is_wide_when_one_person_dominates():
    assert build_rate([0] * 101, [100_000] + [1] * 100).compute_upper_bound() > 0.9


def test_rate_bound_approximates_bootstrap():
    random = np.random.default_rng(0)
    errors = random.binomial(10, random.beta(0.3, 3, 40))
    resampled = random.dirichlet(np.ones(41), 100_000) @ np.append(errors / 10, 1)
    assert build_rate(errors, [10] * 40).compute_upper_bound() == pytest.approx(
        np.quantile(resampled, 0.975), rel=0.04
    )


@pytest.mark.parametrize("beta_parameters", [(0.02, 0.98), (0.2, 3.8), (5, 45)])
def test_rate_bounds_cover_true_rate_when_people_differ(beta_parameters):
    random, true_rate = np.random.default_rng(1), beta_parameters[0] / sum(beta_parameters)
    rates = []
    for _ in range(300):
        trials = random.integers(1, 200, 30)
        rates.append(build_rate(random.binomial(trials, random.beta(*beta_parameters, 30)), trials))
    assert (
        np.mean([rate.compute_lower_bound() <= true_rate <= rate.compute_upper_bound() for rate in rates])
        >= 0.95
    )
    assert (
        np.mean([compute_binomial_bounds(rate.errors, rate.trials)[1] >= true_rate for rate in rates]) < 0.95
    )


def test_rate_without_trials_is_unbounded():
    assert (Rate().value, Rate().compute_lower_bound(), Rate().compute_upper_bound(), str(Rate())) == (
        None,
        0,
        1,
        "no data",
    )


def test_format_percent_keeps_two_figures():
    assert [format_percent(x) for x in (0, 1e-4, 0.00123, 0.256, 1)] == [
        "0%",
        "0.010%",
        "0.12%",
        "25.6%",
        "100.0%",
    ]
