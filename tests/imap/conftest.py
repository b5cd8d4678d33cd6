from contextlib import ExitStack, closing
from itertools import count

import pytest

from tests.imap.client import Client, note

_numbers = count()


@pytest.fixture
def name(shared):
    """An account of the test's own on the module's server."""
    name = f"user{next(_numbers)}"
    shared.add(name)
    return name


@pytest.fixture
def connect(shared, name):
    """Opens a connection, signed in as the test's account unless told otherwise, and runs some commands on it."""
    with ExitStack() as stack:

        def connect(*commands, account=name):
            client = stack.enter_context(closing(Client(shared.ports.imap)))
            if account:
                client.ok(f"LOGIN {account} {shared.password(account)}")
            for command in commands:
                client.ok(command)
            return client

        yield connect


@pytest.fixture
def client(connect):
    """With an empty INBOX selected."""
    return connect("SELECT INBOX")


@pytest.fixture
def three(connect):
    """Puts three messages in INBOX, none of them \\Recent any more, and gives `connect`."""
    connect("SELECT INBOX").append(note("one"), note("two"), note("three"))
    return connect
