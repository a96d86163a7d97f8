import shutil

import pytest

from edgeface.site.database import Site
from tests.support.sites import create_lbp_site


@pytest.fixture(scope="package")
def empty_site_directory(tmp_path_factory):
    with create_lbp_site(tmp_path_factory.mktemp("empty")) as site:
        return site.directory


@pytest.fixture
def site(empty_site_directory, tmp_path):
    with Site.open(shutil.copytree(empty_site_directory, tmp_path / "site")) as site:
        site.db.execute("PRAGMA synchronous=OFF")
        yield site
