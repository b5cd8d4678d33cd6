import pytest

from gateway import clock
from gateway.coordination import projects, related, reservations
from gateway.errors import Conflict, Invalid, NotFound
from gateway.post import accounts, compose, deliver, send
from gateway.store import listing
from gateway.store import reservations as stored


def paths(found):
    return [reservation.path for reservation in found]


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("second", [True, False])
def test_an_overlap_conflicts_if_either_side_is_exclusive(team, first, second):
    (held,) = team.reserve(team.green, "src/**/*.ts", exclusive=first).granted
    grant = team.reserve(team.blue, "src/auth/*", "docs/**", exclusive=second)
    assert paths(grant.granted) == ["src/auth/*", "docs/**"]
    assert grant.conflicts == ({"src/auth/*": [held]} if first or second else {})
    assert len(reservations.contested(team.db, team.project.id)) == (2 if first or second else 0)


def test_a_wide_glob_is_told_of_its_oldest_conflicts_and_that_there_are_more(team):
    held = team.reserve(team.green, *(f"{number}.py" for number in range(60))).granted
    (conflict,) = team.reserve(team.blue, "**").public()["conflicts"]
    assert conflict["holders"] == reservations.shown(held[:50]) and "narrower" in conflict["more"]
    assert len(reservations.contested(team.db, team.project.id)) == 61


def test_reserving_again_changes_the_same_reservation(team):
    (first,) = team.reserve(team.green, "a.py", reason="bd-1").granted
    again = team.reserve(team.green, "./a.py", "*.py", exclusive=False)
    assert again.conflicts == {}
    assert (again.granted[0].id, again.granted[0].exclusive, again.granted[0].reason) == (first.id, False, "bd-1")


def test_every_spelling_of_a_path_is_one_path(team):
    spellings = ["src/café.py", "./src//cafe\u0301.py", f"{team.folder}/src/café.py", "src\\café.py"]
    assert paths(team.reserve(team.green, *spellings).granted) == ["src/café.py"]
    assert paths(team.reserve(team.green, "{a,b}/*.{ts,js}", ".").granted) == [
        "a/*.ts",
        "a/*.js",
        "b/*.ts",
        "b/*.js",
        "**",
    ]
    for bad in ("", "../x", "a/../../x", "/etc/hosts", f"{team.folder}2/a", "a\0", "a" * 2000, "{a,b}" * 30):
        with pytest.raises(Invalid):
            team.reserve(team.green, bad)


def test_a_folder_covers_its_files_and_a_file_covers_none(team):
    (team.folder / "Sources.d").mkdir()
    (team.folder / "configure").touch()
    team.reserve(team.green, "Sources.d", "configure", "lib", "Makefile", "v1.0/")
    assert paths(team.reserve(team.blue, "**/*.c").conflicts["**/*.c"]) == ["Sources.d", "lib", "v1.0"]


def test_expiry_and_renewal(team, monkeypatch):
    short, long = (
        team.reserve(team.green, path, seconds=ttl).granted[0] for path, ttl in (("a.py", 60), ("b.py", 600))
    )
    later = clock.after(61)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert team.reserve(team.blue, "*.py").conflicts == {"*.py": [long]}
    with team.db.transaction():
        renewed = reservations.renew(team.db, team.project, team.green, 100)
        stored.sweep(team.db, 0)
    assert renewed == stored.held_by(team.db, team.project.id, team.green.id)
    assert renewed == [long._replace(expires=long.expires + 100_000_000)]
    assert stored.by_ids(team.db, [short.id])[0].ended == short.expires
    with pytest.raises(Invalid, match="30 days"):
        team.reserve(team.green, "a.py", seconds=0)


def test_release_takes_only_ones_own_and_only_what_is_covered(team):
    team.reserve(team.green, "src/a.py", "src/**", "src/x/b.py", "docs/**")
    team.reserve(team.blue, "src/c.py")

    def release(given):
        with team.db.transaction():
            return paths(reservations.release(team.db, team.project, team.green, given))

    assert release([]) == []
    assert release(["src/*"]) == ["src/a.py"]
    assert release(["src/**"]) == ["src/**", "src/x/b.py"]
    assert release(None) == ["docs/**"]
    assert paths(stored.live(team.db)) == ["src/c.py"]


def test_a_forced_release_mails_the_holder_whatever_its_policy(team, site):
    site.ok("link", "policy", "backend:greencastle", "block_all")
    (held,) = team.reserve(team.green, "src/**", reason="bd-1").granted
    with team.db.transaction():
        with pytest.raises(NotFound):
            reservations.force_release(team.db, held.id, team.blue, projects.ensure(team.db, "/other", True))
        reservations.force_release(team.db, held.id, team.blue, team.project)
        with pytest.raises(Conflict):
            reservations.force_release(team.db, held.id, team.blue, team.project)
    (notice,) = listing.every(team.db, listing.Filter([team.green.id]))
    assert (notice.message.sender, stored.live(team.db)) == ("backend.bluelake", [])


def test_the_command_needs_no_registration(site, tmp_path, monkeypatch):
    (tmp_path / "shop" / "src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shop")
    assert site.ok("reserve", "research:lead", "src")["project"] == str(tmp_path.resolve() / "shop")
    monkeypatch.chdir("src")
    (conflict,) = site.ok("reserve", "web:dev", "**/*.py", "--shared", "--ttl", 60)["conflicts"]
    assert conflict["holders"][0]["agent"] == "research:lead"
    assert len(site.ok("reserve", "web:dev", "--renew")["renewed"]) == 1
    site.ok("release", "web:dev", "--force", conflict["holders"][0]["id"])
    assert [one["agent"] for one in site.ok("reservations")] == ["web:dev"]
    token = {"AGENT_MAIL_TOKEN": site.add("alice").password("alice")}
    assert "only as alice" in site.error("release", "web:dev", env=token)
    assert site.ok("reservations", "--all", env=token) == []
    assert "Only the owner" in site.error("project", "credential", ".", env=token)
    site.ok("project", "remove", "shop")
    assert site.ok("project", "list") == site.ok("reservations") == []


def test_related_projects_are_ranked_by_names_and_traffic(db):
    with db.transaction():
        for key in ("/src/shop-api", "/src/ShopWeb", "/home/me/billing", "/home/me/notes"):
            projects.ensure(db, key, True)
        sender, _ = (accounts.add(db, name, "named") for name in ("billing:a", "shop-api:b"))
        for _ in range(3):
            send.send(db, compose.submission(db.home, sender, compose.Outgoing(["shop-api:b"]), deliver.COMMAND))
    assert [(one.first.slug, one.second.slug, one.shared_words, one.messages) for one in related.ranked(db)] == [
        ("billing", "shop-api", [], 3),
        ("shop-api", "shopweb", ["shop"], 0),
    ]
