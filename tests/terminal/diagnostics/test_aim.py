import io
import stat

import cv2
import numpy as np
import pytest
from rich.console import Console

from edgeface import samples
from edgeface.devices.cameras import Frame
from edgeface.models.registry import load_pipeline
from edgeface.terminal.diagnostics.aim import describe_adjustment, render_as_text
from edgeface.vision.pipeline_config import PipelineConfig
from tests.support.commands import run_command

VIEW = samples.render_frame(5, 0)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (VIEW, "Good"),
        (np.roll(VIEW, 170, axis=1), "to its right"),
        (np.roll(VIEW, -110, axis=0), "Tilt the camera up"),
        (VIEW // 8, "Light the face"),
        (np.rot90(VIEW), "rotation = 90"),
        (np.rot90(VIEW, 2), "rotation = 180"),
        (np.rot90(VIEW, 3), "rotation = 270"),
        (np.full_like(VIEW, 128), "No face"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_describe_adjustment_matches_view(tmp_path, image, expected):
    detector = load_pipeline(PipelineConfig.from_names("lbp"), tmp_path).detector
    assert expected in describe_adjustment(detector, Frame(np.ascontiguousarray(image), 0))


def test_render_as_text_fits_terminal_in_true_color():
    console = Console(
        file=io.StringIO(), force_terminal=True, color_system="truecolor", no_color=False, width=80
    )
    text = render_as_text(np.full((480, 640, 3), (10, 20, 200), np.uint8), 80, 24)
    console.print(text)
    assert text.plain.split() == ["▀" * 64] * 24
    assert "38;2;200;20;10" in console.file.getvalue()


def test_aim_command_prints_advice_and_saves_private_jpeg(tmp_path):
    (tmp_path / "frames").mkdir()
    cv2.imwrite(str(tmp_path / "frames/1.png"), VIEW)
    result = run_command(
        "edgeface", "aim", "--camera", "frames", "--seconds", 0, "--save", "view.jpg", cwd=tmp_path
    )
    assert result.stdout.startswith("Good")
    assert cv2.imread(str(tmp_path / "view.jpg")).shape == VIEW.shape
    assert stat.S_IMODE((tmp_path / "view.jpg").stat().st_mode) == 0o600
