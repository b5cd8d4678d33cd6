import logging
from contextlib import ExitStack

import pytest

from gateway.relaying import service
from relay.timing import Timing
from tests.doubles.gmail import Gmail
from tests.doubles.outlook import Outlook
from tests.relaying.rig import Rig


@pytest.fixture
def rig_for(tmp_path, monkeypatch, caplog):
    """Makes a Rig on a double. Whatever the test does, the mailbox must stay unchanged and no secret be logged."""
    caplog.set_level(logging.DEBUG)
    with ExitStack() as stack:
        rigs = []

        def make(kind, **options):
            rig = Rig(tmp_path / "home", stack.enter_context(kind(tmp_path / "provider", **options)))
            monkeypatch.setattr(service, "Timing", lambda **given: Timing(**given, **rig.timing))
            stack.callback(rig.stop)
            rigs.append(rig)
            return rig

        yield make
    records = caplog.get_records("call") + caplog.records
    for rig in rigs:
        provider = rig.provider
        assert not provider.count("imap", r"SELECT|(UID )?(STORE|COPY|MOVE|EXPUNGE)|APPEND|CREATE|DELETE|.*BODY\[")
        secrets = [provider.password, *provider.oauth.access_tokens, *provider.oauth.refresh_tokens]
        assert not [record for record in records if any(secret in record.getMessage() for secret in secrets)]
        if not getattr(rig, "expects_faults", False):
            assert not [record for record in records if record.levelno >= logging.ERROR]


@pytest.fixture
def gmail(rig_for):
    return rig_for(Gmail)


@pytest.fixture
def outlook(rig_for):
    return rig_for(Outlook)


@pytest.fixture(params=[Gmail, Outlook])
def rig(request, rig_for):
    return rig_for(request.param)
