"""A framebuffer and an ALSA device that are backed by files."""

import wave

import numpy as np

from edgeface.devices import framebuffer
from tests.support.requirements import require_program


class VirtualDisplay:
    """/dev/fb1 and its sysfs attributes under `directory`, with padded rows and an off-screen page."""

    def __init__(self, directory, monkeypatch, size=(320, 240), bits_per_pixel=32):
        self.width, self.height = size
        self.bytes_per_pixel = bits_per_pixel // 8
        self.stride = self.width * self.bytes_per_pixel + 16
        self.path = directory / "dev/fb1"
        files = {
            "modes": f"U:{self.width}x{self.height}p-0",
            "virtual_size": f"{self.width},{2 * self.height}",
            "bits_per_pixel": bits_per_pixel,
            "stride": self.stride,
        }
        attributes = directory / "sys/class/graphics/fb1"
        attributes.mkdir(parents=True)
        for name, value in files.items():
            (attributes / name).write_text(f"{value}\n")
        self.path.parent.mkdir()
        self.path.write_bytes(b"\x55" * self.stride * self.height)
        monkeypatch.setattr(framebuffer, "ROOT_DIRECTORY", directory)

    def read_pixels(self):
        """Return the screen as RGB, with shape (height, width, 3)."""
        rows = np.fromfile(self.path, np.uint8).reshape(self.height, self.stride)
        pixels = rows[:, :-16].reshape(self.height, self.width, -1)
        if self.bytes_per_pixel > 2:
            return pixels[..., 2::-1]
        words = pixels.copy().view("<u2")[..., 0]
        return np.dstack([words >> 11 << 3, (words >> 5 & 63) << 2, (words & 31) << 3]).astype(np.uint8)


class VirtualSoundCard:
    """The ALSA device "virtual", which appends the samples that the real aplay sends it to a file."""

    def __init__(self, directory, monkeypatch):
        require_program("aplay")
        self.path = directory / "samples.raw"
        config_path = directory / "asound.conf"
        config_path.write_text(
            f"pcm.virtual {{ type file; slave.pcm {{ type null }}; file \"|cat >> '{self.path}'\"; }}"
        )
        self.path.touch()
        monkeypatch.setenv("ALSA_CONFIG_PATH", str(config_path))

    def has_played(self, wav_path):
        with wave.open(str(wav_path)) as file:
            return file.readframes(file.getnframes()) in self.path.read_bytes()
