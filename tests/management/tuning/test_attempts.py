import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgeface.management.tuning.attempts import ATTEMPT, MAX_SEARCHES_PER_PERSON, group_searches


def build_attempts(rows):
    attempts = np.zeros(len(rows), ATTEMPT)
    attempts["person"] = attempts["nearest"] = [person_index for person_index, _ in rows]
    attempts["runner_up_score"] = [score for _, score in rows]
    attempts["gallery_size"], attempts["enrolled"] = 10, True
    return attempts


def test_group_searches_takes_best_of_max_tries_attempts():
    rows = [(0, 0.5), (0, 0.1), (1, 0.9), (0, 0.2), (2, 0.1), (0, 0.3), (0, 0.1), (2, 0.4)]
    scores, people, searched = group_searches(build_attempts(rows), max_tries=2)
    assert (scores.tolist(), people.tolist(), searched) == ([0.3, 0.5, 0.4], [0, 0, 2], 9)


def test_group_searches_keeps_only_newest_searches_of_a_person():
    scores, _, _ = group_searches(
        build_attempts([(0, 0.9)] + [(0, 0.1)] * MAX_SEARCHES_PER_PERSON), max_tries=1
    )
    assert scores.tolist() == [0.1] * MAX_SEARCHES_PER_PERSON


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0, 1)), max_size=40))
def test_group_searches_adds_no_try_and_keeps_highest_score(rows):
    scores, people, _ = group_searches(build_attempts(rows), max_tries=4)
    for person in range(4):
        own = [score for person_index, score in rows if person_index == person]
        assert (people == person).sum() == len(own) // 4
        assert len(own) < 4 or scores[people == person].max() == max(own)
