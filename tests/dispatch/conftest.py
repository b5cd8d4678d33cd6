import itertools

import pytest

from tests.support.served import Site
from tests.support.waking import Nats, Receiver, Recorder

# The defaults' waits, cut short.
QUICK = {
    "AGENT_MAIL_WAKE_QUIET_SECONDS": "0",
    "AGENT_MAIL_WAKE_RETRY_SECONDS": "0.01",
    "AGENT_MAIL_WAKE_RETRIES": "1",
    "AGENT_MAIL_WAKE_OUTPUT_BYTES": "4000000",
    "AGENT_MAIL_WEBHOOK_RETRY_SECONDS": "0.0001",
}
_numbers = itertools.count()


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """One server for a module, with short waits and the account alice."""
    site = Site(tmp_path_factory.mktemp("quick") / "home").add("alice").start(env=QUICK)
    yield site
    site.stop()
    assert "Traceback" not in site.log, site.log


@pytest.fixture
def agent(quick):
    """A new account on that server."""
    name = f"agent{next(_numbers)}"
    quick.add(name)
    return name


@pytest.fixture
def recorder(tmp_path):
    recorder = Recorder(tmp_path / "recorder")
    yield recorder
    recorder.release()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def bus(tmp_path):
    server = Nats(tmp_path / "nats").start()
    yield server
    server.stop()
