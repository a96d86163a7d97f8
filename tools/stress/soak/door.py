"""The terminal harness with an accelerated clock and every optional output enabled."""

import json
import mmap
import os
import subprocess
import time
from pathlib import Path

from tools.harness.terminal import ALL_INPUTS, Terminal, get_script_path
from tools.stress.soak.record import UNLOCK_SECONDS, Grant, Record

_SPEED, _WALL_OFFSET, _FRAME_COUNT = range(3)
_CONFIG = f"""
[door]
unlock_seconds = {UNLOCK_SECONDS}
[screen]
[voice]
device = "null"
[pins]
lamp = 19
motion_sensor = 6
{ALL_INPUTS}"""
_FRAMEBUFFER_FILES = {
    "dev/fb0": "",
    "sys/class/graphics/fb0/modes": "U:240x320p-0",
    "sys/class/graphics/fb0/virtual_size": "240,320",
    "sys/class/graphics/fb0/bits_per_pixel": "16",
    "sys/class/graphics/fb0/stride": "480",
}


class SoakTerminal(Terminal):
    def __init__(
        self, directory: Path, state: Path, camera_url: str, speed: float, record: Record, config: str
    ) -> None:
        """`config` holds further sections of the settings file."""
        python_path = [
            str(Path(__file__).with_name("startup")),
            *filter(None, [os.environ.get("PYTHONPATH")]),
        ]
        super().__init__(
            directory,
            state=state,
            camera=camera_url,
            config=_CONFIG + config,
            env={**os.environ, "SOAK_DIRECTORY": str(directory), "PYTHONPATH": os.pathsep.join(python_path)},
            on_line=lambda line: record.output_lines.append((self.get_monotonic(), line)),
        )
        for name, content in _FRAMEBUFFER_FILES.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(content)
        (directory / "shared-values").write_bytes(bytes(24))
        with (directory / "shared-values").open("r+b") as file:
            self._shared_values = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
        self.speed = self._shared_values[_SPEED] = speed
        self.set_wall_time(time.time())

    @property
    def frame_count(self) -> int:
        """The number of frames that the recognizer has processed."""
        return int(self._shared_values[_FRAME_COUNT])

    def get_monotonic(self) -> float:
        return time.monotonic() * self.speed

    def set_wall_time(self, timestamp: float) -> None:
        self._shared_values[_WALL_OFFSET] = timestamp - self.get_monotonic()

    def create_code(self, seconds: float = 600) -> str:
        """Run `edgeface pair` in the terminal's environment, because a code expires by its clock."""
        command = [get_script_path("edgeface"), "pair", "--state", str(self.state)]
        return subprocess.check_output(command, env=self._env, text=True, stderr=subprocess.DEVNULL).split()[
            -1
        ]

    def is_unlocked(self) -> bool:
        return bool(self.read_lock_history()[-1])

    def read_grants(self) -> list[Grant]:
        return [Grant(*json.loads(line)) for line in (self.directory / "grants").read_text().splitlines()]

    def has_drawn_screen(self) -> bool:
        return (self.directory / "dev/fb0").stat().st_size > 0

    def get_recognizer_pid(self) -> int:
        return next(
            pid
            for pid in self.list_child_pids()
            if b"recognizer" in Path(f"/proc/{pid}/cmdline").read_bytes()
        )
