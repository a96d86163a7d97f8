"""Writes Pillow images to a Linux framebuffer device."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from edgeface.errors import EdgefaceError

if sys.platform == "linux":  # The browser preview imports this module on any system.
    import fcntl

ROOT_DIRECTORY = Path("/")

_FBIOBLANK, _FB_BLANK_UNBLANK, _FB_BLANK_POWERDOWN = 0x4611, 0, 4


class FramebufferError(EdgefaceError):
    pass


class Framebuffer:
    def __init__(self, device: str, rotation: int = 0) -> None:
        """Open `device`, such as /dev/fb0. Each image is rotated clockwise by `rotation` degrees."""
        self._device, self._rotation = device, rotation
        attributes = ROOT_DIRECTORY / "sys/class/graphics" / Path(device).name
        try:
            # `modes` has the visible size. `virtual_size` may include off-screen pages.
            sizes = (attributes / "modes").read_text() + (attributes / "virtual_size").read_text()
            width, height = map(int, re.findall(r"(\d+)[x,](\d+)", sizes)[0])
            self._bits_per_pixel = int((attributes / "bits_per_pixel").read_text())
            self._stride = int((attributes / "stride").read_text())
            if self._bits_per_pixel not in (16, 24, 32):
                raise FramebufferError(
                    f"{device} has {self._bits_per_pixel} bits per pixel. Expected 16, 24 or 32."
                )
            self._descriptor = os.open(ROOT_DIRECTORY / device.lstrip("/"), os.O_WRONLY)
        except PermissionError:
            raise FramebufferError(f"Cannot open {device}. Add this user to the group video.") from None
        except OSError as error:
            raise FramebufferError(
                f"Cannot open {device}: {error.strerror}. Check the display's cable and its dtoverlay line."
            ) from None
        self.size = (height, width) if rotation % 180 else (width, height)
        """The width and height that `write_image` expects."""
        self._is_powered: bool | None = None

    def write_image(self, image: Image.Image | None) -> None:
        """Show an RGB `image` of `self.size`. None clears the display and powers it down."""
        upright = image or Image.new("RGB", self.size)
        pixels = np.asarray(upright.rotate(-self._rotation, expand=True))
        if self._bits_per_pixel == 16:
            red, green, blue = np.moveaxis(pixels.astype("<u2"), 2, 0)
            packed = (red >> 3 << 11 | green >> 2 << 5 | blue >> 3).view(np.uint8)
        else:
            packed = np.full((*pixels.shape[:2], self._bits_per_pixel // 8), 255, np.uint8)
            packed[..., :3] = pixels[..., ::-1]
        rows = np.zeros((len(pixels), self._stride), np.uint8)
        rows[:, : packed[0].size] = packed.reshape(len(pixels), -1)
        try:
            os.pwrite(self._descriptor, rows.data, 0)
        except OSError as error:
            raise FramebufferError(f"Cannot write to {self._device}: {error.strerror}.") from None
        if self._is_powered != (image is not None):
            self._is_powered = image is not None
            with suppress(OSError):  # Not every driver supports blanking.
                fcntl.ioctl(self._descriptor, _FBIOBLANK, _FB_BLANK_UNBLANK if image else _FB_BLANK_POWERDOWN)

    def close(self) -> None:
        os.close(self._descriptor)
