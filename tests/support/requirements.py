"""Parts that a laptop may reason, and that CI must have."""

import os
import shutil

import pytest


def require_resource(is_present, reason):
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    require_resource(path, f"{name} is not installed")
    return path
