from types import SimpleNamespace

import pytest

from gateway.coordination import agents, projects, reservations
from gateway.coordination.callers import Caller
from gateway.post import accounts


@pytest.fixture
def team(site, tmp_path):
    """The project `backend` with the agents GreenCastle and BlueLake, and no server."""
    folder = tmp_path.resolve() / "backend"
    folder.mkdir()
    with site.db() as db:
        with db.transaction():
            project = projects.ensure(db, str(folder), confirmed=True)
            green, blue = (
                accounts.get(db, agents.register(db, Caller(), project, "test", "none", name).account)
                for name in ("GreenCastle", "BlueLake")
            )

        def reserve(account, *paths, within=project, **options):
            with db.transaction():
                return reservations.reserve(db, within, account, paths, **options)

        yield SimpleNamespace(db=db, folder=folder, project=project, green=green, blue=blue, reserve=reserve)
