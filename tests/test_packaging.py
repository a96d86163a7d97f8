"""The package works outside the checkout. Its libraries come from the environment under test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.requirements import require_program, require_resource

ROOT = Path(__file__).parent.parent


def build_wheel(directory):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", directory, ROOT], check=True
    )
    return next(directory.glob("*.whl"))


def get_git_url(_):
    require_resource(require_program("git") and (ROOT / ".git").exists(), "this is not a git checkout")
    return f"git+{ROOT.resolve().as_uri()}"


@pytest.mark.parametrize("get_source", [build_wheel, get_git_url])
def test_installed_package_runs_demo_and_init(get_source, tmp_path):
    target = tmp_path / "installed"
    install = ["pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", *install, get_source(tmp_path)], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}, "text": True}
    package_path = subprocess.check_output(
        [sys.executable, "-c", "import edgeface; print(edgeface.__file__)"], **options
    )
    assert Path(package_path).is_relative_to(target)
    assert "3 granted" in subprocess.check_output([target / "bin" / "edgeface", "demo"], **options)
    subprocess.run([target / "bin" / "edgeface-enroll", "init", "--template", "lbp"], check=True, **options)
