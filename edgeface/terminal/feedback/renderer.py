"""Draws the screen: a mirrored camera view, a face guide and a caption."""

from functools import lru_cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from edgeface.errors import EdgefaceError
from edgeface.terminal.feedback.presenter import Display
from edgeface.terminal.feedback.prompts import Message
from edgeface.terminal.feedback.settings import FeedbackSettings

type Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_DEFAULT_FONT = "DejaVuSans-Bold.ttf"
_SUPERSAMPLING = 2
_DARK, _WHITE, _AMBER, _GREEN, _RED = "#14181f", "#ffffff", "#ffc247", "#14803c", "#b42323"
_RESULT_COLORS = {
    Message.GRANTED: _GREEN,
    Message.UNLOCKED: _GREEN,
    Message.ENROLLED: _GREEN,
    Message.DENIED: _RED,
    Message.LOCKDOWN: _RED,
}
# Polylines in a square from -1 to 1, so that a result does not depend on color or language.
_SYMBOLS = {
    _GREEN: [[(-0.55, 0.05), (-0.15, 0.45), (0.55, -0.4)]],
    _RED: [[(-0.42, -0.42), (0.42, 0.42)], [(-0.42, 0.42), (0.42, -0.42)]],
}


@lru_cache(maxsize=16)
def load_font(path: Path | None, size: int) -> Font:
    """Load `path`, or else DejaVu Sans if it is installed, or else Pillow's built-in Latin font."""
    try:
        return ImageFont.truetype(path or _DEFAULT_FONT, size)
    except OSError:
        if path:
            raise EdgefaceError(f"screen.font: {path} is not a readable TrueType or OpenType font.") from None
        return ImageFont.load_default(size)


def list_missing_glyphs(font_path: Path | None, text: str) -> list[str]:
    """List the characters of `text` that the font draws as its placeholder glyph."""
    font = load_font(font_path, 20)

    def render_glyph(character: str) -> bytes:
        image = Image.new("L", (40, 40))
        ImageDraw.Draw(image).text((10, 5), character, 255, font)
        return image.tobytes()

    placeholder = render_glyph("\U0010ffff")
    return [
        character
        for character in sorted(set("".join(text.split())))
        if render_glyph(character) == placeholder
    ]


class Renderer:
    def __init__(self, settings: FeedbackSettings, size: tuple[int, int]) -> None:
        self._settings = settings
        self._size = size
        self._font_path = settings.screen and settings.screen.font
        self._overlay: tuple[Display, bool, Image.Image] | None = None

    def render_screen(self, display: Display, view: Image.Image | None) -> Image.Image:
        """Draw `display` over the unmirrored camera `view`, which is cropped to fill the screen."""
        has_view = view is not None
        if not self._overlay or self._overlay[:2] != (display, has_view):
            self._overlay = (display, has_view, self._draw_overlay(display, has_view))
        if view is None:
            image = Image.new("RGB", self._size, _DARK)
        else:
            image = ImageOps.mirror(ImageOps.fit(view, self._size, Image.Resampling.BILINEAR))
        overlay = self._overlay[2]
        image.paste(overlay, mask=overlay)
        return image

    def _draw_overlay(self, display: Display, has_view: bool) -> Image.Image:
        width, height = (side * _SUPERSAMPLING for side in self._size)
        unit = min(width, height) / 100
        if display.message is None:
            return Image.new("RGBA", self._size)
        color = _RESULT_COLORS.get(display.message)
        overlay = Image.new("RGBA", (width, height), f"{_DARK}78")
        draw = ImageDraw.Draw(overlay)
        caption_top = height - 22 * unit
        radius_y = min(0.39 * caption_top, 0.45 * width)
        center = (width / 2, min(height / 2, caption_top - radius_y - 4 * unit))
        if color:
            _draw_symbol(draw, color, center, 20 * unit)
        elif has_view:
            _draw_guide(draw, display, center, radius_y, unit)
        else:
            caption_top = (height - 22 * unit) / 2
        draw.rectangle((0, caption_top, width, caption_top + 22 * unit), color or f"{_DARK}e6")
        lines = [self._settings.get_text(display.message), *filter(None, [display.name])]
        for index, line in enumerate(lines):
            line_y = caption_top + (11 + 9.5 * (index - (len(lines) - 1) / 2)) * unit
            self._draw_line(draw, line, (width / 2, line_y), (9 if len(lines) == 1 else 7.5) * unit)
        if display.progress is not None:
            draw.rectangle((0, caption_top - 3 * unit, width, caption_top), "#4a5260")
            draw.rectangle((0, caption_top - 3 * unit, width * display.progress, caption_top), _AMBER)
        return overlay.reduce(_SUPERSAMPLING)

    def _draw_line(
        self, draw: ImageDraw.ImageDraw, text: str, center: tuple[float, float], size: float
    ) -> None:
        """Draw `text` in at most `size` pixels, shrunk until it fits the screen's width."""
        text = " ".join(text.split())[:60]
        length = draw.textlength(text, load_font(self._font_path, int(size)))
        fitted_size = int(size * min(1, 1.86 * center[0] / max(length, 1)))
        draw.text(center, text, _WHITE, load_font(self._font_path, max(1, fitted_size)), anchor="mm")


def _draw_symbol(draw: ImageDraw.ImageDraw, color: str, center: tuple[float, float], radius: float) -> None:
    draw.circle(center, radius, color)
    for points in _SYMBOLS[color]:
        line = [(center[0] + x * radius, center[1] + y * radius) for x, y in points]
        draw.line(line, _WHITE, int(radius / 5), joint="curve")


def _draw_guide(
    draw: ImageDraw.ImageDraw, display: Display, center: tuple[float, float], radius_y: float, unit: float
) -> None:
    (x, y), radius_x = center, 0.76 * radius_y
    outline = _AMBER if display.has_face else _WHITE
    draw.ellipse((x - radius_x, y - radius_y, x + radius_x, y + radius_y), (0, 0, 0, 0), outline, int(unit))
    if display.message is Message.TURN:
        for direction in (-1, 1):
            base_x, tip_x = (x + direction * (radius_x + offset * unit) for offset in (3, 8))
            arrow = [(base_x, y - 6 * unit), (tip_x, y), (base_x, y + 6 * unit)]
            draw.line(arrow, _AMBER, int(2 * unit), joint="curve")
