"""Sends the rendered screen to the framebuffer and the browser preview."""

import io
from collections.abc import Callable
from contextlib import suppress
from math import inf

from PIL import Image

from edgeface.devices.framebuffer import Framebuffer, FramebufferError
from edgeface.terminal.feedback.presenter import Display
from edgeface.terminal.feedback.preview import DEFAULT_SIZE, PreviewServer
from edgeface.terminal.feedback.renderer import Renderer
from edgeface.terminal.feedback.settings import FeedbackSettings

_REOPEN_INTERVAL_SECONDS = 5.0
_CAPTURE_TIMEOUT_SECONDS = 0.3

type CaptureFunction = Callable[[int, float], bytes | None]
"""Takes the maximum side in pixels and a timeout in seconds, and returns a JPEG of the camera's view."""


class Screen:
    def __init__(self, settings: FeedbackSettings, has_preview: bool) -> None:
        self.preview = PreviewServer() if has_preview else None
        self._settings = settings
        self._framebuffer: Framebuffer | None = None
        self._reopen_at = -inf
        self._size = DEFAULT_SIZE
        self._renderer = Renderer(settings, self._size)
        self._view: Image.Image | None = None
        self._is_blank = False

    def update(self, display: Display | None, capture: CaptureFunction | None, now: float) -> None:
        """Draw `display` over the view from `capture`. After a FramebufferError, a later call retries."""
        if self._settings.screen and not self._framebuffer and now >= self._reopen_at:
            self._reopen_at = now + _REOPEN_INTERVAL_SECONDS
            self._framebuffer = Framebuffer(self._settings.screen.device, self._settings.screen.rotation)
            self._size, self._is_blank = self._framebuffer.size, False
            self._renderer = Renderer(self._settings, self._size)
        if not (self._framebuffer or self.preview) or (display is None and self._is_blank):
            return
        if display is None or capture is None:
            self._view = None
        elif jpeg := capture(max(self._size), _CAPTURE_TIMEOUT_SECONDS):
            self._view = Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB")
        self._is_blank = display is None
        self._write_image(self._renderer.render_screen(display, self._view) if display else None)

    def _write_image(self, image: Image.Image | None) -> None:
        if self.preview:
            self.preview.publish_image(image or Image.new("RGB", self._size))
        if framebuffer := self._framebuffer:
            try:
                framebuffer.write_image(image)
            except FramebufferError:
                self._framebuffer = None
                framebuffer.close()
                raise

    def close(self) -> None:
        with suppress(FramebufferError):
            self._write_image(None)
        if self._framebuffer:
            self._framebuffer.close()
        if self.preview:
            self.preview.close()
