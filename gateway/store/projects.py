"""Projects: a folder, and the slug that begins the names of its agents."""

from __future__ import annotations

from gateway import clock
from gateway.lean import NamedTuple
from gateway.store.accounts import AGENT, Account
from gateway.store.database import Database

TOPIC = "projects"
# The kind of a project's credential. Its scope is {"project": id}.
CREDENTIAL = "project"

_SELECT = "SELECT id, slug, human_key, created, confirmed FROM projects"


class Project(NamedTuple):
    id: int
    slug: str
    human_key: str
    created: int
    confirmed: bool

    def public(self) -> dict[str, object]:
        return {"slug": self.slug, "human_key": self.human_key, "created": clock.iso(self.created)}


def create(db: Database, slug: str, human_key: str, confirmed: bool) -> Project:
    values = (slug, human_key, clock.now(), confirmed)
    db.touched.add(TOPIC)
    return Project(db.value("INSERT INTO projects VALUES (NULL, ?, ?, ?, ?) RETURNING id", *values), *values)


def confirm(db: Database, project: Project) -> Project:
    db.execute("UPDATE projects SET confirmed = 1 WHERE id = ?", (project.id,))
    return project._replace(confirmed=True)


def delete(db: Database, project_id: int) -> None:
    """Its profiles, reservations and credential go with it. Accounts and their mail stay."""
    revoke_credential(db, project_id)
    db.execute("DELETE FROM projects WHERE id = ?", (project_id,))
    db.touched.add(TOPIC)
    db.change_accounts()


def revoke_credential(db: Database, project_id: int) -> bool:
    sql = "DELETE FROM credentials WHERE kind = ? AND json_extract(scope, '$.project') = ?"
    return db.execute(sql, (CREDENTIAL, project_id)).rowcount > 0


def by_id(db: Database, project_id: int) -> Project | None:
    return _first(db, "id", project_id)


def by_slug(db: Database, slug: str) -> Project | None:
    return _first(db, "slug", slug)


def by_key(db: Database, human_key: str) -> Project | None:
    return _first(db, "human_key", human_key)


def every(db: Database) -> list[Project]:
    return list(map(Project._make, db.execute(f"{_SELECT} ORDER BY slug")))


def members(db: Database, project: Project) -> list[Account]:
    """Every agent whose name begins with the slug, whether it registered or the command line named it."""
    rows = db.execute(
        f"SELECT {', '.join(Account._fields)} FROM accounts WHERE name > ?1 || '.' AND name < ?1 || '/' AND kind = ?2"
        " ORDER BY name",
        (project.slug, AGENT),
    )
    return list(map(Account._make, rows))


def traffic(db: Database, newest: int) -> list[tuple[str, str, int]]:
    """Among the newest events, how many messages went from each slug to each other one."""
    return db.execute(
        "SELECT substr(m.sender, 1, instr(m.sender, '.') - 1) AS source, e.target, count(DISTINCT m.id) FROM ("
        " SELECT uuid, from_address, substr(account, 1, instr(account, '.') - 1) AS target FROM events"
        " WHERE id > (SELECT max(id) FROM events) - ? AND type = 'message.received'"
        ") e CROSS JOIN messages m ON m.uuid = e.uuid"
        " WHERE e.target != '' AND e.from_address NOT LIKE e.target || '.%' AND source NOT IN ('', e.target)"
        " GROUP BY source, e.target",
        (newest,),
    ).fetchall()


def _first(db: Database, column: str, value: object) -> Project | None:
    row = db.one(f"{_SELECT} WHERE {column} = ?", value)
    return Project._make(row) if row else None
