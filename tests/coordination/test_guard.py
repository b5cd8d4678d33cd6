"""The commit guard, with real Git and no server."""

import shutil
import subprocess
import sys

import pytest

from gateway import clock
from gateway.coordination import guard, projects
from gateway.errors import Conflict
from gateway.store import reservations
from tests.support import programs

AUTHOR = ("-c", "user.name=Test", "-c", "user.email=test@example.org")


class Repository:
    def __init__(self, folder):
        self.folder = folder

    def create(self):
        self.folder.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.commit("src/old.py", "README.md")
        return self

    def git(self, *args, check=True, **env):
        command = ["env", *(f"{key}={value}" for key, value in env.items()), programs.require("git"), *AUTHOR, *args]
        return subprocess.run(command, cwd=self.folder, check=check, capture_output=True, encoding="utf-8")

    def commit(self, *files, name="BlueLake", **env):
        """The refusal, or None. A refused change is thrown away."""
        for file in files:
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            with (self.folder / file).open("a") as opened:
                opened.write(f"{file!r}\n")
        if files:
            self.git("add", "--", *files)
        done = self.git("commit", "-qm", "Change", check=False, AGENT_NAME=name, **env)
        if done.returncode:
            self.git("reset", "-q", "--hard")
        return done.stderr if done.returncode else None

    def hook(self, path, script):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(script)
        (self.folder / path).chmod(0o755)


@pytest.fixture
def repo(team):
    team.reserve(team.green, "src/**", reason="bd-123")
    return Repository(team.folder).create()


def install(team, repo):
    return guard.install(team.db.home, team.project, str(repo.folder))


def test_the_refusal_names_the_holder_the_reason_and_the_expiry(team, repo, site):
    assert site.ok("guard", "install", repo.folder)["project"] == str(team.folder)
    (held,) = reservations.live(team.db)
    refusal = repo.commit("src/new.py", "docs/a.md")
    for words in (
        "GreenCastle holds src/**",
        "bd-123",
        clock.iso(held.expires)[:19],
        "src/new.py",
        "AGENT_MAIL_BYPASS",
    ):
        assert words in refusal
    assert "docs/a.md" not in refusal
    assert "set AGENT_NAME" in repo.commit("src/new.py", name="")
    assert repo.commit("src/new.py", AGENT_MAIL_BYPASS=0)
    assert repo.commit("src/new.py", AGENT_MAIL_BYPASS=1) is None
    for name in ("GreenCastle", "greencastle", "backend:greencastle", "backend.greencastle@localhost"):
        assert repo.commit("src/new.py", name=name) is None


def test_shared_and_expired_reservations_stop_nobody(team, repo):
    install(team, repo)
    team.reserve(team.green, "docs/**", exclusive=False)
    with team.db.transaction():
        reservations.set_expiry(team.db, [reservations.live(team.db)[0]._replace(expires=clock.now())])
    assert repo.commit("src/a.py", "docs/a.md") is None


def test_renames_deletions_and_commit_all_count(team, repo):
    install(team, repo)
    repo.git("mv", "src/old.py", "moved.py")
    assert "src/old.py" in repo.commit()
    repo.git("mv", "README.md", "src/README.md")
    assert "src/README.md" in repo.commit()
    (repo.folder / "src/old.py").unlink()
    assert "src/old.py" in repo.git("commit", "-am", "Delete", check=False, AGENT_NAME="BlueLake").stderr


@pytest.mark.parametrize(
    ("pattern", "file", "shown"),
    [
        ("my docs/*", "my docs/a b.md", "my docs/a b.md"),
        ("*.txt", "new\nline\x1b[2J.txt", r"'new\nline\x1b[2J.txt'"),
        ("caf?/é.md", "café/é.md", "café/é.md"),
        ("café/**", "cafe\u0301/a.md", "cafe\u0301/a.md"),
        ("*.bin", "\udcff.bin", r"'\udcff.bin'"),
    ],
)
def test_odd_names(team, repo, pattern, file, shown):
    install(team, repo)
    team.reserve(team.green, pattern)
    assert shown in repo.commit(file)


def test_the_first_commit_is_guarded_even_beside_a_package_named_gateway(team):
    team.reserve(team.green, "gateway/**")
    repo = Repository(team.folder)
    repo.git("init", "-q")
    install(team, repo)
    assert "GreenCastle holds" in repo.commit("gateway/__init__.py")


@pytest.mark.parametrize("hooks_path", [None, ".githooks"])
def test_worktrees_are_guarded(team, repo, tmp_path, hooks_path):
    if hooks_path:
        repo.git("config", "core.hooksPath", hooks_path)
    repo.git("worktree", "add", "-b", "side", tmp_path / "side tree")
    side = Repository(tmp_path / "side tree")
    install(team, side)
    for tree in (repo, side):
        assert "GreenCastle" in tree.commit("src/a.py")
        assert tree.commit("docs/a.md") is None
    guard.remove(str(repo.folder))
    assert side.commit("src/a.py") is None


@pytest.mark.parametrize("hooks", [".git/hooks", "my hooks"])
@pytest.mark.parametrize("kind", ["shell", "link", "python"])
def test_an_existing_hook_keeps_running_and_comes_back(team, repo, hooks, kind):
    if hooks != ".git/hooks":
        repo.git("config", "core.hooksPath", hooks)
    hook = repo.folder / hooks / "pre-commit"
    # As Husky's do, these go by their own name or folder.
    if kind == "shell":
        repo.hook(f"{hooks}/helper", 'test "$(basename "$0")" = pre-commit && test ! -e stop\n')
        repo.hook(hook, '#!/usr/bin/env sh\n. "$(dirname "$0")/helper"\n')
    elif kind == "link":
        repo.hook(f"{hooks}/any", '#!/bin/sh\ntest "$(basename "$0")" = pre-commit && test ! -e stop\n')
        hook.symlink_to("any")
    else:
        repo.hook(hook, f"#!{sys.executable}\nimport os\nraise SystemExit(os.path.exists('stop'))\n")
    before = {path: path.read_bytes() for path in hook.parent.iterdir()}
    assert install(team, repo) == install(team, repo) == str(hook)
    assert repo.commit("docs/a.md") is None
    assert "GreenCastle" in repo.commit("src/a.py")
    (repo.folder / "stop").touch()
    assert repo.commit("docs/a.md", AGENT_MAIL_BYPASS=1) == ""
    assert (guard.remove(str(repo.folder)), guard.remove(str(repo.folder))) == (True, False)
    assert {path: path.read_bytes() for path in hook.parent.iterdir()} == before
    assert "agent-mail" not in repo.git("config", "--local", "--list").stdout


def test_a_hook_that_replaced_the_guard_never_overwrites_an_older_one(team, repo):
    for script in ("#!/bin/sh\ntrue\n",) * 2:
        repo.hook(".git/hooks/pre-commit", script)
        install(team, repo)
    repo.hook(".git/hooks/pre-commit", "#!/bin/sh\necho new\n")
    with pytest.raises(Conflict, match="older hook"):
        install(team, repo)


def test_an_earlier_hook_may_call_the_guard_in_turn(team, repo):
    install(team, repo)
    (repo.folder / ".git/hooks/pre-commit").rename(repo.folder / ".git/hooks/pre-commit.legacy")
    repo.hook(".git/hooks/pre-commit", '#!/bin/sh\n[ -z "$AGAIN" ] && AGAIN=1 exec "$0.legacy"\n')
    install(team, repo)
    assert repo.commit("docs/a.md") is None
    assert "GreenCastle" in repo.commit("src/a.py")


def test_a_hook_folder_that_repositories_share_guards_only_those_that_asked(team, repo, tmp_path):
    other, sibling = (Repository(tmp_path / name).create() for name in ("other", "sibling"))
    for each in (repo, other, sibling):
        each.git("config", "core.hooksPath", tmp_path / "hooks")
    install(team, repo)
    install(team, sibling)
    assert other.commit("src/a.py") is None
    guard.remove(str(repo.folder))
    assert repo.commit("src/a.py") is None
    assert "GreenCastle" in sibling.commit("src/a.py")


def test_a_repository_inside_a_project_and_a_project_inside_a_repository(team, tmp_path):
    team.reserve(team.green, "web/lib/**")
    inner = Repository(team.folder / "web").create()
    install(team, inner)
    assert "GreenCastle" in inner.commit("lib/a.js")

    outer = Repository(tmp_path.resolve() / "mono").create()
    with team.db.transaction():
        part = projects.ensure(team.db, str(outer.folder / "api"), True)
    team.reserve(team.green, "lib/**", within=part)
    guard.install(team.db.home, part, str(outer.folder))
    assert outer.commit("lib/a.js") is None
    assert "api/lib/a.js" in outer.commit("api/lib/a.js")


def test_what_a_merge_brings_in_is_not_the_committers_work(team, repo):
    install(team, repo)
    repo.git("checkout", "-qb", "side")
    repo.commit("src/old.py", name="GreenCastle")
    repo.git("checkout", "-q", "main")
    repo.git("merge", "--no-ff", "--no-commit", "side")
    assert "src/old.py" in repo.commit("src/old.py")
    repo.git("merge", "--no-ff", "--no-commit", "side")
    assert repo.commit() is None


def test_commits_go_on_once_the_gateway_is_gone(team, repo, site):
    install(team, repo)
    shutil.rmtree(site.home)
    assert repo.commit("src/a.py") is None
    assert not site.home.exists()
    repo.git("config", "agent-mail.python", "/gone/python")
    assert "not checked" in repo.git("commit", "--allow-empty", "-m", "Empty").stderr
