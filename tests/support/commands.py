"""The two installed commands, run as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path


def get_script_path(command):
    return str(Path(sys.executable).with_name(command))


def run_command(command, *arguments, ok=True, **options):
    """Run to the end. `ok` says whether it must succeed or fail; None accepts either."""
    done = subprocess.run(
        [get_script_path(command), *map(str, arguments)], capture_output=True, encoding="utf-8", **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert ok is None or (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def run_enroll(site, *arguments, **options):
    return run_command("edgeface-enroll", "--site", site, *arguments, **options)


def parse_json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
