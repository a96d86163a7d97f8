import argon2
import pytest

from edgeface.management.services import accounts
from edgeface.management.web.app import create_server_app
from tests.support.sites import create_lbp_site


@pytest.fixture(autouse=True)
def use_cheap_password_hash(monkeypatch):
    hasher = argon2.PasswordHasher.from_parameters(argon2.profiles.CHEAPEST)
    monkeypatch.setattr(accounts, "_password_hasher", hasher)


@pytest.fixture
def site(tmp_path):
    with create_lbp_site(tmp_path / "site") as site:
        yield site


@pytest.fixture(scope="session")
def shared_app(tmp_path_factory):
    """Shared, because compiling the templates takes most of a test's time."""
    return create_server_app(tmp_path_factory.mktemp("unused"), b"secret key")


@pytest.fixture
def app(shared_app, site):
    shared_app.config["SITE_DIRECTORY"] = site.directory
    shared_app.extensions["rate_limiter"].reset()
    return shared_app
