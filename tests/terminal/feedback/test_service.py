"""`edgeface run` with its screen, preview, voice and lamp."""

import io
import urllib.request
from pathlib import Path

import numpy as np
from PIL import Image

from edgeface.protocol.bundle import pack_bundle
from edgeface.terminal.feedback.voice import SHIPPED_DIRECTORY
from tests.devices.virtual_outputs import VirtualDisplay, VirtualSoundCard
from tests.support.controller import make_bundle
from tests.support.waiting import wait_until
from tools.harness.terminal import ALL_INPUTS, Terminal, build_startup_environment

CONFIG = f"""
screen.device = "/dev/fb1"
voice.device = "virtual"
door.unlock_seconds = 0.5
[pins]{ALL_INPUTS}"""


def create_terminal(directory, code="", **options):
    code = f"""
        import pathlib
        from edgeface.devices import framebuffer
        framebuffer.ROOT_DIRECTORY = pathlib.Path({str(directory)!r})
        {code}"""
    terminal = Terminal(directory, listen=None, env=build_startup_environment(directory, code), **options)
    terminal.door_state.store_bundle(pack_bundle(make_bundle()))
    return terminal


def get_caption_color(pixels):
    red, green, _ = np.asarray(pixels, int)[-2, 2]
    return "green" if green - red > 60 else "red" if red - green > 60 else None


def read_preview_image(url):
    with urllib.request.urlopen(f"{url}stream") as stream:
        headers = list(iter(stream.readline, b"\r\n"))
        return Image.open(io.BytesIO(stream.read(int(headers[-1].split()[1]))))


def test_run_shows_and_speaks_results_on_screen_preview_and_speaker(tmp_path, monkeypatch):
    display, sound_card = VirtualDisplay(tmp_path, monkeypatch), VirtualSoundCard(tmp_path, monkeypatch)
    code = "from edgeface.terminal.feedback import presenter; presenter.RESULT_SECONDS = 600"
    with create_terminal(tmp_path, code, config=CONFIG, flags=["--preview"]) as terminal:
        url = terminal.wait_for(event="preview")["url"]
        wait_until(lambda: not display.read_pixels().any())
        for card, color, sound in (("1:100", "green", "granted.wav"), ("9:9", "red", "denied.wav")):
            terminal.send(f"card {card}")
            wait_until(lambda color=color: get_caption_color(display.read_pixels()) == color)
            wait_until(lambda sound=sound: sound_card.has_played(SHIPPED_DIRECTORY / sound))
            assert get_caption_color(read_preview_image(url)) == color
    assert not display.read_pixels().any()
    assert not terminal.find_lines(event="fault")


def test_run_blocked_screen_and_broken_speaker_do_not_delay_lock(tmp_path, monkeypatch):
    VirtualDisplay(tmp_path, monkeypatch)
    code = "import time; framebuffer.Framebuffer.write_image = lambda _, image: image and time.sleep(3600)"
    with create_terminal(tmp_path, code, config=CONFIG.replace("virtual", "absent")) as terminal:
        for _ in range(2):
            terminal.send("card 1:100")
            terminal.wait_for(event="locked")
        wait_until(lambda: terminal.find_lines(reason="feedback_fault"))
    assert terminal.read_lock_history() == [0, 1, 0, 1, 0]
    [fault] = terminal.find_lines(reason="feedback_fault")
    assert fault["detail"].startswith("voice: ")


def test_run_without_screen_loads_no_imaging_library(tmp_path):
    with Terminal(tmp_path, listen=None) as terminal:
        mapped_files = Path(f"/proc/{terminal.process.pid}/maps").read_text()
    assert "/PIL/" not in mapped_files and "/cv2/" not in mapped_files
