import os
import select
from contextlib import closing

from gateway.store import doorbell


def is_rung(waiter):
    return bool(select.select([waiter.descriptor], [], [], 0)[0])


def test_a_ring_reaches_its_topic_and_those_who_hear_all(db):
    with (
        closing(doorbell.Waiter(db.home, 7)) as mine,
        closing(doorbell.Waiter(db.home, 8)) as other,
        closing(doorbell.Waiter(db.home)) as everything,
    ):
        with db.transaction():
            db.touched.add(7)
            assert not is_rung(mine)
        assert (is_rung(mine), is_rung(other), is_rung(everything)) == (True, False, True)
        mine.wait()
        assert not is_rung(mine)
    assert os.listdir(db.home.path("waiters")) == []


def test_a_dead_waiters_pipe_is_removed(db):
    os.close(doorbell.Waiter(db.home).descriptor)
    doorbell.ring(db.home, [1])
    assert os.listdir(db.home.path("waiters")) == []


def test_without_pipes_a_waiter_polls(db, monkeypatch):
    monkeypatch.delattr(os, "mkfifo")
    with closing(doorbell.Waiter(db.home)) as waiter:
        waiter.wait()
        assert (waiter.descriptor, waiter.poll_seconds) == (None, 0.05)
