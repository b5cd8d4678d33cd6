import asyncio

import pytest

from gateway.errors import Conflict, Unavailable
from gateway.store import accounts, doorbell, live


def add(db, name, then_fail=False):
    if accounts.by_name(db, name):
        raise Conflict(name)
    account = accounts.create(db, name, accounts.AGENT, accounts.ADDED)
    if then_fail:
        accounts.by_name(db, name)
        raise ZeroDivisionError
    return account.name


def names(db):
    return [account.name for account in accounts.every(db)]


@pytest.mark.parametrize("method", ["write", "write_quick"])
async def test_a_failing_job_undoes_only_itself(db, method):
    async with live.open_store(db.home) as store:
        write = getattr(store, method)
        jobs = [write(add, "a"), write(add, "a"), write(add, "b", True), write(add, "c"), write(add, "b")]
        results = await asyncio.gather(*jobs, return_exceptions=True)
        assert [r if isinstance(r, str) else type(r) for r in results] == ["a", Conflict, ZeroDivisionError, "c", "b"]
        assert await store.read(names) == ["a", "b", "c", "owner"]


async def test_writes_that_wait_together_share_one_commit(db):
    async with live.open_store(db.home) as store:
        statements = []
        await store.write(lambda writer: writer.set_trace_callback(statements.append))
        statements.clear()
        await asyncio.gather(*(store.write_quick(add, f"a{n}") for n in range(20)))
        assert statements.count("COMMIT") == 1
        assert await store.write(lambda writer: writer.value("PRAGMA synchronous")) == 2


async def test_a_write_outlives_its_caller_and_the_stop(db):
    async with live.open_store(db.home) as store:
        store.write(add, "cancelled").cancel()
        store.write(add, "late")
    assert names(db) == ["cancelled", "late", "owner"]
    with pytest.raises(Unavailable):
        store.write(add, "later")


async def test_another_processs_commit_rings_and_is_seen(db):
    async with live.open_store(db.home) as store:
        await store.write(add, "a")
        account = accounts.by_name(store.db, "a")
        assert await store.write(accounts.by_name, "a") == account
        with store.bell.listen(doorbell.ACCOUNTS) as listener:
            with db.transaction():
                accounts.delete(db, account.id)
            await listener.wait()
        assert accounts.by_name(store.db, "a") is None
        assert await store.write(accounts.by_name, "a") is None


async def test_a_commit_rings_only_its_topics(db):
    async with live.open_store(db.home) as store:
        await store.write(names)
        with store.bell.listen(doorbell.ACCOUNTS) as concerned, store.bell.listen(doorbell.EVENTS) as other:
            await store.write(add, "a")
            assert await concerned.wait(0)
            assert not await other.wait(0)


async def test_a_writes_arguments_reach_no_log(db, caplog):
    caplog.set_level("DEBUG")
    async with live.open_store(db.home) as store:
        await store.write(add, "sesame")
    assert "executing" in caplog.text
    assert "sesame" not in caplog.text


async def test_a_disk_fault_on_a_reader_names_its_cure(db):
    async with live.open_store(db.home) as store:
        with pytest.raises(Unavailable, match="cannot be written"):
            await store.read(add, "a")  # Readers are read-only, which SQLite reports as it does a disk that is.
