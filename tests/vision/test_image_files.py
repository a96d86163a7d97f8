import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Pillow

from edgeface import samples
from edgeface.vision.image_files import PhotoError, list_photos, list_photos_by_person, load_photo

TINTED = (samples.render_frame(5, 0) * [0.6, 0.8, 1.0]).astype(np.uint8)
IMAGE = Pillow.fromarray(TINTED[..., ::-1])
ORIENTATION = 0x0112
STORED_AS = {
    2: Pillow.Transpose.FLIP_LEFT_RIGHT,
    3: Pillow.Transpose.ROTATE_180,
    4: Pillow.Transpose.FLIP_TOP_BOTTOM,
    5: Pillow.Transpose.TRANSPOSE,
    6: Pillow.Transpose.ROTATE_90,
    7: Pillow.Transpose.TRANSVERSE,
    8: Pillow.Transpose.ROTATE_270,
}


def encode_image(image, image_format, **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def compute_difference(pixels, expected=TINTED):
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_load_applies_exif_orientation(orientation, image_format):
    exif = Pillow.Exif()
    exif[ORIENTATION] = orientation
    assert (
        compute_difference(
            load_photo(encode_image(IMAGE.transpose(STORED_AS[orientation]), image_format, exif=exif))
        )
        < 2
    )


@pytest.mark.parametrize(
    ("image_format", "mode", "options"),
    [
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("MPO", "RGB", {"save_all": True, "append_images": [IMAGE.rotate(90)]}),
        ("PNG", "RGBA", {}),
        ("PNG", "P", {}),
        ("GIF", "P", {}),
        ("BMP", "RGB", {}),
        ("WEBP", "RGB", {}),
        ("AVIF", "RGB", {}),
        ("JPEG2000", "RGB", {}),
        ("TIFF", "CMYK", {"compression": "tiff_lzw"}),
        ("TIFF", "LAB", {}),
        ("PPM", "RGB", {}),
    ],
)
def test_load_common_formats_give_same_pixels(image_format, mode, options):
    image = IMAGE.quantize() if mode == "P" else IMAGE.convert(mode)
    data = encode_image(image, image_format, **options)
    assert compute_difference(load_photo(data)) < 2.5
    assert compute_difference(load_photo(data, grey=True), np.asarray(IMAGE.convert("L"))) < 2.5


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
@pytest.mark.parametrize("bits", [12, 16])
def test_load_deep_grey_is_scaled(image_format, bits):
    grey = samples.load_portrait(5, 0)
    grey[0, 0] = 255
    deep = Pillow.fromarray(grey.astype(np.uint16) << (bits - 8))
    assert compute_difference(load_photo(encode_image(deep, image_format), grey=True), grey) < 1


def test_load_transparency_becomes_white():
    cut_out = IMAGE.convert("RGBA")
    cut_out.paste((0, 0, 0, 0), (0, 0, 100, 100))
    assert (load_photo(encode_image(cut_out, "PNG"))[:100, :100] == 255).all()


def test_load_large_photo_is_reduced():
    assert load_photo(encode_image(IMAGE.resize((4032, 3024)), "JPEG")).shape == (1512, 2016, 3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"name,card\n", "not an image"),
        (encode_image(IMAGE, "JPEG")[:6000], "truncated"),
        (encode_image(IMAGE, "PNG")[:6000], "truncated"),
    ],
    ids=["empty", "text", "jpeg", "png"],
)
def test_load_invalid_file_names_cause(data, cause):
    with pytest.raises(PhotoError, match=cause):
        load_photo(data)


def test_load_missing_file_names_cause(tmp_path):
    with pytest.raises(PhotoError, match="No such file"):
        load_photo(tmp_path / "gone.jpg")


def test_load_too_many_pixels_raises_under_memory_limit(tmp_path):
    small = encode_image(Pillow.new("RGB", (8, 8)), "PNG")
    header = b"IHDR" + struct.pack(">II", 14_000, 14_000) + small[24:29]
    (tmp_path / "huge.png").write_bytes(
        small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    )
    script = """
import resource, pathlib
from edgeface.vision.image_files import load_photo
resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)
load_photo(pathlib.Path("huge.png"))
"""
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert "PhotoError: the image is 14000 by 14000 pixels, over the limit" in result.stderr


def test_load_69_megapixel_rgba_png_stays_under_500_mb(tmp_path):
    Pillow.new("RGBA", (9600, 7200), (10, 20, 30, 0)).save(tmp_path / "large.png", compress_level=1)
    script = """
import pathlib, re
from edgeface.vision.image_files import load_photo
print(load_photo(pathlib.Path("large.png")).min())
print(re.search(r"VmHWM:\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
    min_level, peak_kilobytes = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()
    assert int(min_level) == 255
    assert int(peak_kilobytes) < 500_000


SMALL_FILES = [
    encode_image(IMAGE.resize((32, 24)), image_format)
    for image_format in ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP")
]


@given(st.sampled_from(SMALL_FILES), st.integers(0, 200), st.binary(min_size=1, max_size=3))
def test_load_corrupt_data_returns_image_or_photo_error(data, offset, damage):
    try:
        assert load_photo(data[:offset] + damage + data[offset + len(damage) :]).shape[2] == 3
    except PhotoError as error:
        assert str(error)


def test_list_photos_in_natural_order_without_system_files(tmp_path):
    for name in ("10.JPG", "2.jpg", "notes.txt", ".DS_Store", "._2.jpg", "Thumbs.db", "2.AAE"):
        (tmp_path / "a").mkdir(exist_ok=True)
        (tmp_path / "a" / name).touch()
    (tmp_path / "__MACOSX").mkdir()
    assert [path.name for path in list_photos(tmp_path / "a")] == ["2.jpg", "10.JPG", "notes.txt"]
    assert list(list_photos_by_person(tmp_path)) == ["a"]
