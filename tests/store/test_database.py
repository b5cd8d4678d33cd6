from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gateway.errors import Conflict
from gateway.store import accounts, database, migrations, serving
from gateway.store.serving import Ports, Serving


def test_first_uses_at_once_all_succeed(site):
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda n: site.ok("account", "add", f"a{n}"), range(10)))
    assert len(site.ok("account", "list")) == 11


def test_a_newer_store_is_refused(site):
    with site.db() as db:
        db.execute("PRAGMA user_version = 999")
    assert "Upgrade agent-mail-gateway" in site.error("account", "list")


def test_a_damaged_store_is_named_and_left_alone(site):
    site.home.mkdir()
    (site.home / "gateway.db").write_text("not a database " * 100)
    assert "gateway.db is damaged" in site.error("account", "list")
    assert (site.home / "gateway.db").read_text() == "not a database " * 100


def test_a_home_that_is_a_file(site):
    site.home.write_text("")
    assert "Set AGENT_MAIL_HOME" in site.error("account", "list")


def test_an_older_store_is_migrated_but_never_under_a_server(db, monkeypatch):
    monkeypatch.setitem(migrations.STEPS, database.VERSION, "UPDATE accounts\nSET display_name = 'a;b';\n-- The end.\n")
    monkeypatch.setattr(database, "VERSION", database.VERSION + 1)
    with serving.claim(db.home):
        serving.announce(db.home, Serving(1, "127.0.0.1", Ports(1, 2, 3, 4, 5), False))
        with pytest.raises(Conflict, match="Stop that server"):
            database.connect(db.home)
    with closing(database.connect(db.home)) as upgraded:
        assert accounts.by_name(upgraded, "owner").display_name == "a;b"
        assert upgraded.value("PRAGMA user_version") == database.VERSION


def test_a_failed_transaction_changes_nothing(db):
    with pytest.raises(ZeroDivisionError), db.transaction():
        accounts.create(db, "alice", accounts.AGENT, accounts.ADDED)
        raise ZeroDivisionError
    assert accounts.by_name(db, "alice") is None
