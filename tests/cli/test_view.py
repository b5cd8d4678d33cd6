import os
import pty
import subprocess

import pytest
from rich.cells import cell_len

from gateway import clock
from gateway.cli.dashboard import drawing, scene
from gateway.post import acting
from gateway.store import watches


def frame(cli, *flags, columns=80, lines=30):
    done = cli.run("view", "--once", *flags, env={"COLUMNS": columns, "LINES": lines})
    assert done.returncode == 0, done.stderr
    return done.stdout


def arm(cli, *names):
    with cli.db() as db:
        for agent in [acting.agent(db, name) for name in names]:
            with db.transaction():
                watches.arm(db, agent.id)


def test_the_verdict_names_the_worst_trouble(cli, monkeypatch):
    assert "nobody watching" in frame(cli)
    cli.post()
    assert "1 deaf with mail: b:b" in frame(cli)
    arm(cli, "a:a", "b:b")
    monkeypatch.setattr(scene, "STUCK_SECONDS", 3600)
    assert "all listening" in frame(cli)
    monkeypatch.setattr(scene, "STUCK_SECONDS", 0)
    assert "1 armed but not reading: b:b" in frame(cli)
    assert len(cli.inbox()) == 1


def test_flow_counts_and_backlog(cli, monkeypatch):
    now = clock.now
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: now() - 1800 * 10**6)
        for _ in range(3):
            cli.post()
    cli.inbox("b:b", "--limit=1", "--ack")
    cli.inbox("b:b", "--limit=1")
    assert "a:a ▸ b:b 3 1 unread !2" in " ".join(frame(cli, "--panel=flow").split())
    assert "No mail in this time" in frame(cli, "--panel=flow", "--window=10")
    with cli.db() as db:
        (backlog,) = [agent.backlog for agent in scene.gather(db, 7200, 5).agents if agent.name == "b:b"]
    assert (backlog[100], backlog[200], backlog[-1]) == (0, 3, 1)


@pytest.mark.parametrize("columns", [40, 61, 80, 117, 118, 160, 300])
@pytest.mark.parametrize("lines", [9, 24, 60])
def test_a_frame_fits_any_terminal(cli, columns, lines):
    arm(cli, "quiet:listener")
    cli.post("a:" + "long" * 12, "b:b", "世界" * 80, *(f"--cc=p:agent-{n}" for n in range(20)))
    for flags in ([], ["--panel=flow", "--ascii"]):
        text = frame(cli, *flags, columns=columns, lines=lines)
        assert max(map(cell_len, text.splitlines())) <= columns
        assert len(text.splitlines()) <= lines
        assert text.isascii() == bool(flags)
        assert ("Traffic" in text) == (columns >= drawing.WIDE)
        assert " quiet:" in text


def test_live_it_follows_mail_and_keys_and_restores_the_screen(cli):
    cli.post()
    ours, theirs = pty.openpty()
    env = cli.env | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24", "NO_COLOR": "1"}
    with subprocess.Popen([*cli.command, "view", "--interval=0.05"], env=env, stdin=theirs, stdout=theirs) as process:
        os.close(theirs)

        def until(text):
            seen = b""
            while text not in seen:
                seen += os.read(ours, 65536)
            return seen

        try:
            assert b"\x1b[0m" not in until(b"q quit")
            cli.post(subject="Just now")
            until(b"Just now")
            os.write(ours, b"\t")
            until(b"Flow")
            os.write(ours, b"q")
            until(b"\x1b[?1049l")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(ours)
