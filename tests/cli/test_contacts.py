import pytest

from gateway.errors import Conflict, Invalid, NotFound
from gateway.post import contact_book


def test_the_verbs_and_their_exit_codes(site):
    assert site.ok("contacts", "list") == []
    added = site.ok("contacts", "add", "--name", "Zoë B", "--email", "zoe@Example.org", "--verified-from", "a call")
    assert added.pop("added_at") and added == {
        "id": "zoë-b",
        "name": "Zoë B",
        "email": "zoe@example.org",
        "kind": "unknown",
        "role": "",
        "notes": "",
        "aliases": [],
        "verified_from": "a call",
    }
    site.ok("contacts", "add", "--name", "Zoë C", "--email", "c@example.org", "--kind", "Agent")
    assert "already" in site.error("contacts", "add", "--name", "Z", "--email", "ZOE@example.org", code=4)
    assert "matches 2" in site.error("contacts", "get", "ZOË", code=4)
    assert "No contact" in site.error("contacts", "get", "nobody", code=3)
    site.ok("contacts", "update", "zoë b", "--alias", "Boss", "--kind", "human")
    assert site.ok("contacts", "get", "boss")["kind"] == "human"
    assert "--yes" in site.error("contacts", "remove", "boss")
    site.ok("contacts", "remove", "boss", "--yes")
    assert [contact["kind"] for contact in site.ok("contacts", "list")] == ["agent"]


def test_no_home_directory(site):
    env = {"AGENT_MAIL_HOME": "", "HOME": "relative"}
    assert "AGENT_MAIL_HOME" in site.error("contacts", "list", code=64, env=env)


def test_a_whole_match_beats_a_part_and_an_address_is_never_a_part(db):
    for name, email in (("Al", "val@example.org"), ("Alice", "alice@example.org"), ("Al", "other@example.org")):
        contact_book.add(db, name, email)
    assert contact_book.find(db, "ALICE").id == contact_book.find(db, "lic").id == "alice"
    assert contact_book.find(db, "al-2").email == "other@example.org"
    with pytest.raises(Conflict):
        contact_book.find(db, "al")
    with pytest.raises(NotFound):
        contact_book.find(db, "al@example.org")


def test_a_new_address_is_not_verified_by_the_old_ones_proof(db):
    contact_book.add(db, "Alice", "alice@example.org", verified_from="a call")
    assert contact_book.update(db, "alice", role="lead").verified_from == "a call"
    assert contact_book.update(db, "alice", email="alice@example.net").verified_from == ""


@pytest.mark.parametrize(("name", "email"), [("A", "alice"), ("A", "a@b@example.org"), (" ", "a@example.org")])
def test_bad_input(db, name, email):
    with pytest.raises(Invalid):
        contact_book.add(db, name, email)
