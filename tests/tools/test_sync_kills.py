from tools.stress.kills import EVENT_COUNT_KEY, run_kill_test


def test_killed_server_or_door_converges_with_each_event_once(tmp_path):
    outcomes = run_kill_test(tmp_path, kill_count=2, people_count=100, events_per_round=20)
    assert outcomes.pop(EVENT_COUNT_KEY) > 4 * 20
    assert {outcome.split()[0] for outcome in outcomes} == {"server", "door"}
