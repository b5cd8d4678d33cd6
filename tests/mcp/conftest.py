import itertools
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.mcp_client import blocking, over_http

_numbers = itertools.count()


@pytest.fixture(scope="module")
def owner(shared):
    """The tools, with the owner's credential."""
    with blocking(over_http(shared, shared.password("owner"))) as tools:
        yield tools


@pytest.fixture
def new_folder(tmp_path):
    """Makes a folder whose name, and so whose slug, no other test has."""

    def make():
        folder = tmp_path.resolve() / f"app{next(_numbers)}"
        folder.mkdir()
        return folder

    return make


@pytest.fixture
def folder(new_folder):
    return new_folder()


@pytest.fixture
def tools(owner, folder):
    """The owner's tools, in a new project with the agents GreenCastle and BlueLake."""
    owner.ensure_project(human_key=str(folder))
    return owner.within(folder).register("GreenCastle", "BlueLake")


@pytest.fixture
def connect(shared):
    """Connects with an account's credential, or with a project's if given its folder."""
    with ExitStack() as stack:

        def connected(who, mode="auto"):
            if isinstance(who, Path):
                key = Path(shared.ok("project", "credential", who)["credential_file"]).read_text().strip()
            else:
                if not (shared.home / "credentials" / who.replace(":", ".")).exists():
                    shared.ok("account", "add", who)
                key = shared.password(who)
            return stack.enter_context(blocking(over_http(shared, key, mode)))

        yield connected
