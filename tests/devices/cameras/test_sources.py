import itertools

import cv2
import numpy as np
import pytest

from edgeface.devices.cameras import CameraError, open_camera, read_recording
from tests.support.streams import NetworkCamera


def write_video(path, images, frame_rate=10, codec="FFV1"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), frame_rate, images[0].shape[1::-1])
    for image in images:
        writer.write(image)
    writer.release()
    return path


def write_directory(directory, images):
    directory.mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(str(directory / f"frame{index}.png"), image)
    return directory


def create_gray_images(count):
    return [np.full((48, 64, 3), 10 * index, np.uint8) for index in range(count)]


def read_first_image(source, **options):
    with open_camera(str(source), **options) as camera:
        return next(camera.iter_frames()).pixels


def test_every_adapter_returns_same_image(scene, board, usb, tmp_path):
    files = [write_directory(tmp_path / "frames", [scene]), write_video(tmp_path / "clip.avi", [scene] * 3)]
    for source in ["picamera", "0", *files]:
        assert np.array_equal(read_first_image(source), scene), source
    for scheme in ("http", "rtsp"):
        with NetworkCamera(scheme, lambda _: scene) as server:
            assert cv2.absdiff(read_first_image(server.get_url()), scene).mean() < 2


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_rotation_is_clockwise(scene, board, tmp_path, rotation):
    expected = np.rot90(scene, -rotation // 90)
    assert np.array_equal(read_first_image("picamera", rotation=rotation), expected)
    assert np.array_equal(
        next(read_recording(write_directory(tmp_path / "f", [scene]), rotation)).pixels, expected
    )


def test_read_recording_directory_uses_natural_order_and_skips_invalid_files(tmp_path, caplog):
    directory = write_directory(tmp_path / "frames", create_gray_images(12))
    (directory / ".DS_Store").write_bytes(b"junk")
    (directory / "frame3.png").write_bytes(b"")
    results = [(frame.pixels[0, 0, 0], frame.captured_at) for frame in read_recording(directory)]
    assert results == [(10 * index, index / 15) for index in range(12) if index != 3]
    assert ["frame3.png" in record.getMessage() for record in caplog.records] == [True]


@pytest.mark.parametrize(("name", "codec"), [("12:30 门 100%.avi", "MJPG"), ("clip.MP4", "mp4v")])
def test_read_recording_video_uses_its_timestamps(tmp_path, monkeypatch, name, codec):
    write_video(tmp_path / name, create_gray_images(8), 20, codec)
    monkeypatch.chdir(tmp_path)
    timestamps = [frame.captured_at for frame in read_recording((tmp_path / name).relative_to(tmp_path))]
    assert timestamps == pytest.approx([index / 20 for index in range(8)])


def test_read_recording_applies_rotation_metadata(tmp_path):
    image = create_gray_images(1)[0]
    image[:, :16] = 255
    path = write_video(tmp_path / "phone.mp4", [image] * 2, codec="mp4v")
    data = bytearray(path.read_bytes())
    matrix_offset = data.index(b"tkhd") + 44
    data[matrix_offset : matrix_offset + 20] = np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()
    path.write_bytes(data)
    assert cv2.absdiff(next(read_recording(path)).pixels, np.rot90(image, -1).copy()).mean() < 5


def test_open_camera_recording_loops_in_real_time(tmp_path):
    with open_camera(str(write_directory(tmp_path / "frames", create_gray_images(2)))) as camera:
        timestamps = [frame.captured_at for frame in itertools.islice(camera.iter_frames(), 5)]
    assert min(np.diff(timestamps)) > 0.066


def test_read_recording_invalid_path_names_cause(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.mp4").write_bytes(b"\0\0\0 ftyp")
    for name, cause in [("empty", "no images"), ("cut.mp4", "not a readable video"), ("x", "not exist")]:
        with pytest.raises(CameraError, match=f"{name} .*{cause}"):
            list(read_recording(tmp_path / name))


@pytest.mark.parametrize(
    ("source", "rotation"),
    [("picam", 0), ("", 0), ("-1", 0), ("x" * 5000, 0), ("0", 45)],
    ids=lambda value: str(value)[:9],
)
def test_open_camera_invalid_source_raises_immediately(source, rotation):
    with pytest.raises(CameraError, match="Use "):
        open_camera(source, rotation)
