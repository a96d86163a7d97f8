import re

from tests.support.commands import run_command


def test_demo_grants_members_and_denies_strangers_print_and_screen(tmp_path):
    visits = run_command("edgeface", "demo", cwd=tmp_path).stdout.split("\n\n")[1:-1]
    steps = [re.findall(r"\d s  (\w+)", visit) for visit in visits]
    assert steps == [["granted", "unlocked", "locked"]] * 3 + [["denied"]] * 4
    assert "print" in visits[-2]
    assert "screen" in visits[-1]
    assert "scene check: " in visits[-1]
    assert list(tmp_path.iterdir()) == []
