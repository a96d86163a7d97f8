import pytest

from tests.support.console import ConsoleClient, run_console
from tools.harness.sites import create_synthetic_site


@pytest.fixture
def site(tmp_path):
    with create_synthetic_site(tmp_path / "site") as site:
        site.configure(time_zone="Europe/Paris")
        yield site


@pytest.fixture
def address(site):
    with run_console(site.directory) as address:
        yield address


@pytest.fixture(scope="module")
def shared_client(tmp_path_factory):
    return ConsoleClient(tmp_path_factory.mktemp("no-site"))


@pytest.fixture
def client(shared_client, site):
    """Reuses one application, because compiling its templates takes longer than most tests."""
    shared_client.reset_state(site.directory)
    return shared_client
