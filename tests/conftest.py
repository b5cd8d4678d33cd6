import os
import socket
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from gateway.home import Home
from gateway.store import database

pytest.register_assert_rewrite("tests.support")

from tests.support.peers import postfix_dovecot  # noqa: E402
from tests.support.served import Site  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _apart_from_this_machine(tmp_path_factory):
    """No test sees the developer's own mail or settings, and smtplib asks no DNS server for this host's name."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in [name for name in os.environ if name.startswith("AGENT_MAIL_")]:
            patch.delenv(variable)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
        patch.setenv("AGENT_MAIL_RELAY_CHECK_MX", "false")
        patch.setattr(socket, "getfqdn", lambda name="": "client.test")
        yield


@pytest.fixture
def db(tmp_path):
    """An empty store, with no server."""
    with closing(database.connect(Home(tmp_path / "home"))) as db:
        yield db


@pytest.fixture
def site(tmp_path):
    """An empty home. Start a server on it if the test needs one; that must log no traceback."""
    site = Site(tmp_path / "home")
    yield site
    site.stop()
    assert "Traceback" not in site.log, site.log


@pytest.fixture
def served(site):
    """A running server of the test's own, with the accounts alice and bob."""
    return site.add("alice", "bob").start()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One running server for a whole module, which is quicker. Tests keep apart by adding accounts of their own."""
    site = Site(tmp_path_factory.mktemp("shared") / "home").start()
    yield site
    site.stop()
    assert "Traceback" not in site.log, site.log


@pytest.fixture(scope="session")
def peer():
    """Real Postfix and Dovecot, shared by all tests: use user names of your own."""
    with postfix_dovecot() as peer:
        yield peer
