import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.stress.fuzz import TARGETS


@pytest.mark.parametrize("target_name", TARGETS)
def test_fuzz_check_holds_for_mutated_seeds(target_name):
    target = TARGETS[target_name]
    seeds = target.create_seeds()

    @settings(max_examples=40)
    @given(st.sampled_from(seeds), st.integers(0, 6000), st.integers(0, 3), st.binary(max_size=3))
    def check_mutation(seed, offset, deleted_count, inserted):
        index = offset % len(seed)
        target.check_input(seed[:index] + inserted + seed[index + deleted_count :])

    for seed in seeds:
        target.check_input(seed)
    check_mutation()


@pytest.mark.parametrize("target_name", ["door-request", "door-response", "state-file"])
@pytest.mark.parametrize("number", [b"9223372036854775807", b"-" + b"9" * 400, b"1e300", b"NaN"], ids=len)
def test_fuzz_check_holds_for_extreme_json_numbers(target_name, number):
    target = TARGETS[target_name]
    for seed in target.create_seeds():
        for match in re.finditer(rb"(?<=[:\[ ])[0-9][0-9.e]*(?=[,\]}])", seed):
            target.check_input(seed[: match.start()] + number + seed[match.end() :])
