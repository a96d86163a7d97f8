"""Plays WAV files through ALSA's `aplay`, in a child process."""

import subprocess
import time
from pathlib import Path

from edgeface.errors import EdgefaceError
from edgeface.storage.files import read_prefix

_MAX_PLAYBACK_SECONDS = 15.0


class SpeakerError(EdgefaceError):
    pass


def validate_wav(path: Path) -> None:
    """Raise SpeakerError unless `path` is a WAV file. aplay would play another format as loud noise."""
    try:
        header = read_prefix(path, 12)
    except OSError as error:
        raise SpeakerError(f"Cannot read {path}: {error.strerror}.") from None
    if (header[:4], header[8:]) != (b"RIFF", b"WAVE"):
        raise SpeakerError(f"{path} is not a WAV file. Convert it to 16-bit PCM WAV.")


class Speaker:
    def __init__(self, device: str) -> None:
        """`device` is an ALSA PCM name."""
        self._device = device
        self._player: subprocess.Popen[bytes] | None = None
        self._deadline = 0.0

    def play_file(self, path: Path) -> None:
        """Play `path` to its end, or raise SpeakerError."""
        self.start_playback(path)
        while self.poll_playback():
            time.sleep(0.02)

    def start_playback(self, path: Path) -> None:
        """Start playing `path`, interrupting the current file."""
        self.stop_playback()
        validate_wav(path)
        self._deadline = time.monotonic() + _MAX_PLAYBACK_SECONDS
        try:
            self._player = subprocess.Popen(
                ["aplay", "--quiet", f"--device={self._device}", path.absolute()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise SpeakerError(
                f"Cannot run aplay: {error.strerror}. Run `sudo apt install alsa-utils`."
            ) from None

    def poll_playback(self) -> bool:
        """Return whether a file is playing. Raises SpeakerError, once, if the playback failed."""
        player = self._player
        if player is None:
            return False
        if player.poll() is None:
            if time.monotonic() < self._deadline:
                return True
            self.stop_playback()
            raise SpeakerError(
                f"Playback on {self._device} exceeded the limit of {_MAX_PLAYBACK_SECONDS:g} s."
            )
        self._player = None
        error_text = player.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        if player.returncode:
            raise SpeakerError(
                f"Cannot play on the ALSA device {self._device}: {error_text}. `aplay -L` lists the devices."
            )
        return False

    def stop_playback(self) -> None:
        if player := self._player:
            self._player = None
            player.kill()
            player.communicate()
