import io
import urllib.error
import urllib.request
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from edgeface.devices.framebuffer import Framebuffer, FramebufferError
from edgeface.terminal.feedback.presenter import Display
from edgeface.terminal.feedback.preview import MAX_CONNECTION_COUNT, PreviewServer
from edgeface.terminal.feedback.prompts import Message
from edgeface.terminal.feedback.renderer import Renderer
from edgeface.terminal.feedback.screen import Screen
from edgeface.terminal.feedback.settings import FeedbackSettings
from tests.devices.virtual_outputs import VirtualDisplay
from tests.support.waiting import wait_until

PROMPT_DISPLAY = Display(Message.LOOK)


def capture_red_and_blue(_max_side, _timeout):
    """Return a camera view whose left half is red and whose right half is blue."""
    image, buffer = Image.new("RGB", (640, 480), "blue"), io.BytesIO()
    image.paste("red", (0, 0, 320, 480))
    image.save(buffer, "JPEG")
    return buffer.getvalue()


@pytest.mark.parametrize(("bits_per_pixel", "rotation"), [(16, 0), (16, 90), (24, 180), (32, 270)])
def test_framebuffer_packs_pixels_and_rotates_clockwise(tmp_path, monkeypatch, bits_per_pixel, rotation):
    display = VirtualDisplay(tmp_path, monkeypatch, bits_per_pixel=bits_per_pixel)
    with closing(Framebuffer("/dev/fb1", rotation)) as framebuffer:
        pixels = np.random.default_rng(0).integers(0, 32, (*framebuffer.size[::-1], 3), np.uint8) * 8
        framebuffer.write_image(Image.fromarray(pixels))
    assert np.array_equal(display.read_pixels(), np.rot90(pixels, -rotation // 90))


@pytest.mark.parametrize("size", [(240, 240), (240, 320), (800, 480), (480, 800)])
def test_screen_mirrors_view_and_blanks_when_idle(tmp_path, monkeypatch, size):
    display = VirtualDisplay(tmp_path, monkeypatch, size)
    with closing(Screen(FeedbackSettings(screen={"device": "/dev/fb1"}), has_preview=False)) as screen:
        screen.update(PROMPT_DISPLAY, capture_red_and_blue, 0)
        row = display.read_pixels()[size[1] * 2 // 5]
        assert (row[size[0] // 2 - 20].argmax(), row[size[0] // 2 + 20].argmax()) == (2, 0)
        screen.update(None, capture_red_and_blue, 1)
        assert not display.read_pixels().any()


def test_screen_missing_device_raises_and_later_recovers(tmp_path, monkeypatch):
    display = VirtualDisplay(tmp_path, monkeypatch)
    hidden_path = display.path.rename(tmp_path / "hidden")
    with closing(Screen(FeedbackSettings(screen={"device": "/dev/fb1"}), has_preview=False)) as screen:
        with pytest.raises(FramebufferError, match="Cannot open /dev/fb1"):
            screen.update(PROMPT_DISPLAY, None, 0)
        hidden_path.rename(display.path)
        screen.update(None, None, 6)
        assert not display.read_pixels().any()


def test_renderer_draws_each_message_differently():
    renderer = Renderer(FeedbackSettings(), (240, 240))
    assert len({renderer.render_screen(Display(message), None).tobytes() for message in Message}) == len(
        Message
    )


@pytest.mark.parametrize("text", ["Bitte in die Kamera schauen und stillhalten", "W" * 60, "two\nlines"])
def test_renderer_fits_translated_text_to_width(text):
    image = Renderer(FeedbackSettings(prompts={"look": text}), (240, 240)).render_screen(PROMPT_DISPLAY, None)
    left, _, right, _ = image.convert("L").point(lambda level: level > 60).getbbox()
    assert 0 < left < right < 240
    assert image != Renderer(FeedbackSettings(), (240, 240)).render_screen(PROMPT_DISPLAY, None)


def test_preview_listens_on_loopback_and_requires_token():
    with closing(PreviewServer()) as server:
        assert server.server_address[0] == "127.0.0.1"
        assert b'<img src="stream"' in urllib.request.urlopen(server.url).read()
        for path in ("", "stream", "%C3%A9/stream", f"{server.token}x/stream", f"{server.token}/other"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                urllib.request.urlopen(server.url.replace(f"{server.token}/", path))


def test_preview_refuses_connections_over_limit_until_one_closes():
    def can_connect():
        try:
            return urllib.request.urlopen(server.url).status == 200
        except OSError:
            return False

    with closing(PreviewServer()) as server:
        streams = [urllib.request.urlopen(f"{server.url}stream") for _ in range(MAX_CONNECTION_COUNT)]
        assert not can_connect()
        for stream in streams:
            stream.close()
        wait_until(can_connect)
