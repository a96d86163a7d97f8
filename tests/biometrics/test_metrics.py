import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import confusion_matrix, roc_curve

from edgeface.biometrics import metrics
from edgeface.biometrics.bounds import Rate
from edgeface.biometrics.metrics import NO_MATCH_SCORE, Searches, TooFewTrialsError
from edgeface.errors import EdgefaceError

tied_scores = st.lists(st.integers(-10, 10).map(lambda n: n / 10), min_size=1, max_size=40)


def build_labelled_scores(mated, non_mated):
    return np.r_[np.ones(len(mated)), np.zeros(len(non_mated))], np.r_[mated, non_mated]


@given(tied_scores, tied_scores)
def test_det_curve_agrees_with_scikit_learn(mated, non_mated):
    fpr, tpr, expected_thresholds = roc_curve(
        *build_labelled_scores(mated, non_mated), drop_intermediate=False
    )
    thresholds, fmr, fnmr = metrics.compute_det_curve(mated, non_mated)
    assert thresholds[:-1] == pytest.approx(expected_thresholds[:0:-1])
    assert fmr == pytest.approx(fpr[::-1])
    assert fnmr == pytest.approx(1 - tpr[::-1])


@given(tied_scores, tied_scores, st.integers(-11, 11))
def test_error_counts_agree_with_scikit_learn_on_ties(mated, non_mated, tenths):
    truth, scores = build_labelled_scores(mated, non_mated)
    (_, accepted), (refused, _) = confusion_matrix(truth, scores >= tenths / 10, labels=[0, 1])
    assert metrics.compute_false_match_rate(non_mated, tenths / 10).errors == accepted
    assert metrics.compute_false_non_match_rate(mated, tenths / 10).errors == refused


def test_equal_error_rate_agrees_with_roc_crossing():
    random = np.random.default_rng(0)
    mated, non_mated = random.normal(2, 1, 3000), random.normal(0, 1, 5000)
    fpr, tpr, _ = roc_curve(*build_labelled_scores(mated, non_mated))
    crossing = brentq(lambda x: 1 - x - np.interp(x, fpr, tpr), 0, 1)
    assert metrics.compute_equal_error_rate(mated, non_mated) == pytest.approx((crossing, 1), rel=0.03)


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from("abcd")), min_size=1), st.integers(0, 6))
def test_rate_sums_are_per_person(trials, threshold):
    scores, people = map(np.array, zip(*trials, strict=True))
    refused = np.array([(scores[people == person] < threshold).sum() for person in set(people)])
    trial_counts = np.array([(people == person).sum() for person in set(people)])
    expected = Rate(
        refused.sum(),
        trial_counts.sum(),
        len(trial_counts),
        refused @ refused,
        refused @ trial_counts,
        trial_counts @ trial_counts,
    )
    assert metrics.compute_false_non_match_rate(scores, threshold, people) == expected


def test_search_succeeds_only_if_mate_alone_ranks_first():
    searches = Searches.from_scores(
        [[0.9, 0.1], [0.7, 0.8], [0.6, 0.6], [0.2, 0.4], [NO_MATCH_SCORE, NO_MATCH_SCORE]], [0, 0, 1, -1, 1]
    )
    assert searches.mated.tolist() == [0.9, NO_MATCH_SCORE, NO_MATCH_SCORE, NO_MATCH_SCORE]
    assert searches.non_mated.tolist() == [0.4]


def test_find_threshold_excludes_ties_past_target():
    scores = [0.1] * 7 + [0.5] * 3
    assert metrics.compute_false_match_rate(scores, metrics.find_threshold_at_rate(scores, 0.2)).errors == 0
    assert metrics.compute_false_match_rate(scores, metrics.find_threshold_at_rate(scores, 0.3)).errors == 3


def test_find_threshold_with_too_few_trials_raises():
    with pytest.raises(TooFewTrialsError, match=r"1,000 trials.*500"):
        metrics.find_threshold_at_rate(np.linspace(0, 1, 500), 0.001)


def test_metrics_invalid_input_raises():
    assert metrics.compute_false_match_rate([], 0.5) == Rate()
    with pytest.raises(ValueError, match="NaN"):
        metrics.compute_false_match_rate([np.nan], 0.5)
    with pytest.raises(EdgefaceError, match="both"):
        metrics.compute_equal_error_rate([], [0.1])
    with pytest.raises(EdgefaceError, match="between 0 and 1"):
        metrics.find_threshold_at_rate([0.1], 0)
