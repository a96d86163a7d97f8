import os

import pytest

from edgeface.errors import EdgefaceError
from edgeface.storage.files import open_output


def write_output(path, content=b"new"):
    with open_output(path) as file:
        file.write(content)


def test_open_output_replaces_readable_file_with_private_one(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("old")
    path.chmod(0o644)
    write_output(path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_open_output_failure_keeps_old_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("old")
    with pytest.raises(TypeError):
        write_output(path, None)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("content", [b"SQLite format 3\0", b"edgeface backup 1\n", b"-----BEGIN PRIVATE KEY"])
def test_open_output_protected_content_is_refused_under_any_name(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    (tmp_path / "link.csv").symlink_to("file")
    for name in ("file", "link.csv"):
        with pytest.raises(EdgefaceError, match="will not be overwritten"):
            write_output(tmp_path / name)
    assert (tmp_path / "file").read_bytes() == content


@pytest.mark.parametrize(
    "name", ["site.db", "site.db-journal", "IDENTITY.PEM", "models/a.onnx", "models/../site.db"]
)
def test_open_output_site_file_is_refused_even_if_absent(tmp_path, name):
    (tmp_path / "site.db").touch()
    (tmp_path / "models").mkdir()
    with pytest.raises(EdgefaceError, match="site's own files"):
        write_output(tmp_path / name)
    write_output(tmp_path / "events.csv")


@pytest.mark.parametrize(
    ("name", "cause"), [("", "is a directory"), ("missing/events.csv", "does not exist")]
)
def test_open_output_unusable_path_names_cause(tmp_path, name, cause):
    with pytest.raises(EdgefaceError, match=cause):
        write_output(tmp_path / name)


def test_open_output_writes_through_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(tmp_path / "pipe")
        assert reader.read() == b"new"
