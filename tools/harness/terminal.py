"""Starts a real `edgeface run` on mock pins, for tests and tools."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from edgeface.access.events import Event
from edgeface.protocol.audit_log import AuditLog
from edgeface.terminal.storage.pairing import create_pairing_code
from edgeface.terminal.storage.state import DoorState

ALL_INPUTS = """
exit_button = 4
door_contact = 12
tamper = 13
fire_alarm = 26
bell = 16
wiegand_d0 = 20
wiegand_d1 = 21
"""
"""The body of a `[pins]` section."""

_ANY_PORT = "127.0.0.1:0"

type Line = dict[str, Any]


def get_script_path(name: str) -> str:
    """Return the path of the console script `name` in the current environment."""
    return str(Path(sys.executable).with_name(name))


def measure_command_cpu(command: Sequence[str | Path], accepted_statuses: Sequence[int] = (0,)) -> float:
    """Run `command` without its standard output, and return its CPU time in seconds."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode not in accepted_statuses:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_utime + usage.ru_stime


def build_startup_environment(directory: Path, code: str) -> dict[str, str]:
    """Return an environment in which every Python process runs `code` first."""
    (directory / "sitecustomize.py").write_text(textwrap.dedent(code))
    return {**os.environ, "PYTHONPATH": str(directory)}


class Terminal:
    """A terminal process with its files in `directory`. As a context manager it starts and stops.

    It can be started again after `stop` or `kill`, and then listens on the same port. `config` is TOML text,
    by default with every input wired. `listen=None` serves no API. `site` runs it from that site directory.
    `on_line` is called from a reader thread with each line of output.
    """

    process: subprocess.Popen[bytes]

    def __init__(
        self,
        directory: Path,
        *,
        state: Path | None = None,
        site: Path | None = None,
        camera: str | Path = "none",
        listen: str | None = _ANY_PORT,
        config: str | None = None,
        flags: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
        on_line: Callable[[Line], object] = lambda _: None,
    ) -> None:
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.state = Path(site) / "local" if site else Path(state or self.directory / "state")
        self.door_state = DoorState(self.state)
        self.mock_directory = self.directory / "bench"
        self.config = self.directory / "door.toml"
        self.config.write_text(f"[pins]{ALL_INPUTS}" if config is None else config, encoding="utf-8")
        self.pin_flags = [
            "--config",
            str(self.config),
            "--pins",
            "mock",
            "--bench",
            str(self.mock_directory),
        ]
        self.port: int | None = None
        self.lines: list[Line] = []
        """The JSON output since the last start."""
        self._site, self._listen, self._env, self._on_line = site, listen, env, on_line
        self._flags = ["--camera", str(camera), *map(str, flags)]
        self._stderr_path = self.directory / "stderr"
        self._condition = threading.Condition()
        self._next_index = 0
        self._is_output_open = False

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def errors(self) -> str:
        """The standard error since the last start."""
        return self._stderr_path.read_text(encoding="utf-8")

    def start(self, wait: bool = True) -> Self:
        """Start the process and, if `wait`, block until it is ready."""
        listen = self.address if self.port and self._listen == _ANY_PORT else self._listen or "none"
        source_flags = (
            ["--site", str(self._site)] if self._site else ["--state", str(self.state), "--listen", listen]
        )
        command = [get_script_path("edgeface"), "run", "--json", *self.pin_flags, *source_flags, *self._flags]
        self.lines, self._next_index, self._is_output_open = [], 0, True
        with self._stderr_path.open("w") as stderr:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, env=self._env)
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self) -> None:
        self.wait_for(120, event="ready")
        self._next_index = 0

    def stop(self, signal_number: int = signal.SIGTERM) -> int:
        """Signal the process and return its exit status. Raise RuntimeError if it printed a traceback."""
        self.process.send_signal(signal_number)
        self.process.send_signal(signal.SIGCONT)
        exit_status = self.process.wait(30)
        self._reader.join()
        if "Traceback" in self.errors:
            raise RuntimeError(f"The terminal printed a traceback:\n{self.errors}")
        return exit_status

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def run_lock_command(self) -> None:
        """Run `edgeface lock`, as systemd does after any exit."""
        command = [get_script_path("edgeface"), "lock", "--state", str(self.state), *self.pin_flags]
        subprocess.run(command, env=self._env, check=True)

    def __enter__(self) -> Self:
        self.start(wait=False)
        try:
            self.wait_until_ready()
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            self.process.kill()

    def create_code(self, seconds: float = 600) -> str:
        """Return a pairing code, as `edgeface pair` prints it."""
        return str(create_pairing_code(self.door_state, seconds))

    def find_lines(self, **fields: object) -> list[Line]:
        return [line for line in self.lines if fields.items() <= line.items()]

    def wait_for(self, timeout_seconds: float = 60, **fields: object) -> Line:
        """Return the next line that has `fields`, after the one last returned. Raise TimeoutError."""

        def find_index() -> int | None:
            indexes = range(self._next_index, len(self.lines))
            return next((index for index in indexes if fields.items() <= self.lines[index].items()), None)

        with self._condition:
            self._condition.wait_for(
                lambda: find_index() is not None or not self._is_output_open, timeout_seconds
            )
            if (index := find_index()) is None:
                raise TimeoutError(f"No line has {fields}. Last lines: {self.lines[-12:]}\n{self.errors}")
            self._next_index = index + 1
            return self.lines[index]

    def skip_lines(self) -> None:
        """Make `wait_for` ignore the output so far."""
        self._next_index = len(self.lines)

    def send(self, command: str) -> None:
        """Send `card 12:345`, `keys 1234#`, `bits 0101` or `SWITCH on|off`. A stopped terminal misses it."""
        descriptor = os.open(self.mock_directory / "inputs", os.O_RDWR)
        try:
            os.write(descriptor, f"{command}\n".encode())
        finally:
            os.close(descriptor)

    def read_history(self, output_name: str = "lock") -> list[tuple[float, int]]:
        """Return every (monotonic time, level) of an output, over all runs."""
        path = self.mock_directory / "history"
        rows = [line.split() for line in path.read_text().split("\n")[:-1]] if path.exists() else []
        return [(float(timestamp), int(level)) for timestamp, name, level in rows if name == output_name]

    def read_lock_history(self) -> list[int]:
        return [level for _, level in self.read_history()]

    def read_audit_log(self) -> list[Event]:
        return list(AuditLog(self.door_state.audit_path).iter_events())

    def list_child_pids(self) -> list[int]:
        """Return the ids of the live child processes, such as the recognizer. Linux only."""
        child_pids = []
        for stat_path in Path("/proc").glob("[0-9]*/stat"):
            try:
                process_state, parent_pid = stat_path.read_text().rpartition(")")[2].split()[:2]
            except OSError:
                continue
            if int(parent_pid) == self.process.pid and process_state != "Z":
                child_pids.append(int(stat_path.parent.name))
        return child_pids

    def measure_pss_megabytes(self) -> float:
        """Return the proportional set size of the process and its children. Linux only."""
        paths = (Path(f"/proc/{pid}/smaps_rollup") for pid in (self.process.pid, *self.list_child_pids()))
        lines = (line for path in paths for line in path.read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6

    def measure_cpu_seconds(self) -> float:
        """Return the CPU time of the controller process. Linux only."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _read_output(self) -> None:
        assert self.process.stdout
        try:
            with self.process.stdout as output:
                for text in output:
                    if text.endswith(b"\n"):
                        self._append_line(json.loads(text))
        finally:
            with self._condition:
                self._is_output_open = False
                self._condition.notify_all()

    def _append_line(self, line: Line) -> None:
        if line["event"] == "ready":
            self.port = line["port"]
        self._on_line(line)
        with self._condition:
            self.lines.append(line)
            self._condition.notify_all()
