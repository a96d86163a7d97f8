"""Decoding and listing image files."""

import io
import re
import warnings
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, ImageOps, UnidentifiedImageError
from PIL import Image as Pillow

from edgeface.errors import EdgefaceError
from edgeface.vision.arrays import Image

MAX_BYTES = 200 * 2**20
MAX_PIXELS = 210_000_000
"""For a JPEG, which is decoded at a reduced size. The largest phone sensors have 200 million."""
MAX_DECODED_PIXELS = 70_000_000
WORKING_SIDE = 1500

_FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "JPEG2000", "PPM")
_STRIP_HEIGHT = 64
_SYSTEM_FILE_NAMES = {"thumbs.db", "desktop.ini", "ehthumbs.db", "__macosx", "@eadir", "icon\r"}
_SIDECAR_SUFFIXES = {".aae", ".xmp"}

Pillow.MAX_IMAGE_PIXELS = None  # The limits above replace Pillow's, with a clearer message.


class PhotoError(EdgefaceError):
    """The file is not a readable image. The message is the cause, without the file's name."""


def load_photo(source: Path | bytes, *, grey: bool = False, min_side: int = WORKING_SIDE) -> Image:
    """Decode an image, upright and on white, as BGR or as read-only grey.

    It is reduced by the largest integer factor that leaves its longer side at least `min_side` pixels.
    Raises PhotoError.
    """
    try:
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        if not 0 < size <= MAX_BYTES:
            raise PhotoError(f"the file is over {MAX_BYTES >> 20} MB" if size else "the file is empty")
        with warnings.catch_warnings(action="ignore"):  # Pillow warns of harmless metadata errors.
            return _decode_image(io.BytesIO(source) if isinstance(source, bytes) else source, grey, min_side)
    except UnidentifiedImageError:
        raise PhotoError("not an image (JPEG, PNG, HEIC, WebP, AVIF, TIFF, BMP or GIF)") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None)
        raise PhotoError(cause or "the image is damaged or truncated") from None


@cache
def _register_formats() -> None:
    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def _decode_image(source: Path | io.BytesIO, grey: bool, min_side: int) -> Image:
    _register_formats()
    mode = "L" if grey else "RGB"
    with Pillow.open(source, formats=_FORMATS) as image:
        _check_pixel_count(image, MAX_PIXELS)
        factor = max(1, max(image.size) // min_side)
        image.draft(mode, (max(1, image.width // factor), max(1, image.height // factor)))
        _check_pixel_count(image, MAX_DECODED_PIXELS)
        image.load()
        reduced = _reduce_image(image, mode, max(1, max(image.size) // min_side))
        if orientation := image.getexif().get(ExifTags.Base.Orientation):
            reduced.getexif()[ExifTags.Base.Orientation] = orientation
            ImageOps.exif_transpose(reduced, in_place=True)
        # RGBX is Pillow's own layout, and OpenCV reorders it three times as fast as Pillow does.
        data = reduced.tobytes("raw", "L" if grey else "RGBX")
        pixels = np.frombuffer(data, np.uint8).reshape(reduced.height, reduced.width, -1)
        return pixels[..., 0] if grey else cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGR)


def _check_pixel_count(image: Pillow.Image, max_count: int) -> None:
    if image.width * image.height > max_count:
        size = f"{image.width} by {image.height}"
        raise PhotoError(f"the image is {size} pixels, over the limit of {max_count // 10**6} million")


def _reduce_image(image: Pillow.Image, mode: str, factor: int) -> Pillow.Image:
    """Convert to `mode` and reduce by `factor`, in strips, so that no second full-size copy is made."""
    if image.mode == mode and not image.has_transparency_data:
        return image.reduce(factor) if factor > 1 else image
    strip_height = _STRIP_HEIGHT * factor
    boxes = [
        (0, top, image.width, min(top + strip_height, image.height))
        for top in range(0, image.height, strip_height)
    ]
    # Pillow would clip deep grey at 255, and scanners fill anything from 10 to 16 bits.
    is_deep = image.mode.startswith(("I", "F"))
    max_level = max(float(np.asarray(image.crop(box)).max()) for box in boxes) if is_deep else None
    reduced = Pillow.new(mode, (-(-image.width // factor), -(-image.height // factor)))
    for box in boxes:
        reduced.paste(_convert_strip(image.crop(box), mode, max_level).reduce(factor), (0, box[1] // factor))
    return reduced


def _convert_strip(strip: Pillow.Image, mode: str, max_level: float | None) -> Pillow.Image:
    if max_level is not None:
        levels = np.asarray(strip, np.float32)
        strip = Pillow.fromarray(cv2.convertScaleAbs(levels, alpha=255 / max(max_level, 1.0)))
    if strip.has_transparency_data:
        strip = Pillow.alpha_composite(Pillow.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
    return strip.convert("RGB").convert(mode)


def _compute_natural_sort_key(path: Path) -> list[str | int]:
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _list_entries(directory: Path) -> list[Path]:
    def is_ignored(path: Path) -> bool:
        return (
            path.name.startswith(".")
            or path.name.lower() in _SYSTEM_FILE_NAMES
            or path.suffix.lower() in _SIDECAR_SUFFIXES
        )

    return sorted(
        (path for path in sorted(directory.iterdir()) if not is_ignored(path)), key=_compute_natural_sort_key
    )


def list_photos(directory: Path) -> list[Path]:
    """List the files of `directory` in natural order, without system and sidecar files."""
    return [path for path in _list_entries(directory) if not path.is_dir()]


def list_photos_by_person(directory: Path) -> dict[str, list[Path]]:
    """Map the name of each subdirectory to its photos."""
    return {path.name: list_photos(path) for path in _list_entries(directory) if path.is_dir()}
