import asyncio
import io
import os
import subprocess
from base64 import b64decode

import httpx
import pytest
from PIL import Image

from gateway.post import accounts, credentials
from tests.support import programs
from tests.support.mcp_client import blocking, over_http, over_stdio, result_of


def test_a_credential_is_needed(shared):
    with shared.db() as db, db.transaction():
        _, scoped = credentials.issue(db, accounts.get(db, "owner"), "api", {"permissions": {}})

    def status(**headers):
        return httpx.post(shared.url + "/mcp", json={}, headers=headers, trust_env=False).status_code

    assert status() == status(authorization="Bearer am_" + "0" * 48) == 401
    assert status(authorization=f"Bearer {scoped}") == 403
    assert status(authorization=f"Bearer {shared.password('owner')}", origin="http://elsewhere.example") == 403


def test_an_account_acts_as_itself_only(tools, folder, new_folder, connect):
    tools.register("RedFox")
    private = tools.send("BlueLake", "RedFox", "zebra", thread_id="private")
    mine = tools.send("BlueLake", "GreenCastle", "zebra")
    green = connect(f"{folder.name}:greencastle")
    assert green.fetch_inbox() == green.within(folder).fetch_inbox(agent_name="GreenCastle") == [mine]
    assert green.send_message(to=["BlueLake"], subject="s", body_md="b")["sender"] == "GreenCastle"
    assert green.register_agent(program="p", model="m")["name"] == "GreenCastle"
    assert [hit["id"] for hit in green.search_messages(query="zebra")] == [mine["id"]]

    assert "acts only as" in green.refused("BlueLake", "RedFox")
    assert "acts only as" in green.error("fetch_inbox", agent_name="RedFox")
    assert "acts only as" in green.error("register_agent", program="p", model="m", name="RedFox")
    assert "acts only as" in green.error("create_agent_identity", program="p", model="m")
    assert "No such message" in green.error("get_message", message_id=private["id"])
    assert "No such message" in green.error("reply_message", message_id=private["id"], body_md="b")
    assert "No thread" in green.error("summarize_thread", thread_id=private["id"])
    assert "covers only" in green.error("ensure_project", human_key=str(new_folder()))
    assert [project["slug"] for project in green.resource("resource://projects")] == [folder.name]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_account_in_no_project_has_mail(connect, mode):
    one, other = connect(f"one-{mode}", mode), connect(f"team:other-{mode}", mode)
    sent = one.send_message(to=[f"team:other-{mode}"], subject="s", body_md="b")
    assert other.fetch_inbox()[0]["sender"] == f"one-{mode}@localhost"
    other.reply_message(message_id=sent["id"], body_md="Done.")
    assert one.fetch_inbox(project_key="/anywhere", include_bodies=True)[0]["body_md"] == "Done."
    assert "no project yet" in one.error("file_reservation_paths", paths=["a"])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_calls_at_once_keep_their_own_credentials(shared, mode):
    names = [f"{mode}-{side}" for side in "ab"]
    shared.add(*names)
    async with (
        over_http(shared, shared.password(names[0]), mode) as a,
        over_http(shared, shared.password(names[1]), mode) as b,
    ):
        mail = {"to": ["owner"], "subject": "s", "body_md": "b"}
        done = await asyncio.gather(*(client.call_tool("send_message", mail) for client in [a, b] * 10))
    assert [result_of(one)["sender"] for one in done] == [f"{name}@localhost" for name in names] * 10


def test_a_project_acts_as_its_registered_agents_only(shared, owner, tools, folder, new_folder, connect):
    elsewhere, slug = new_folder(), folder.name
    owner.macro_start_session(human_key=str(elsewhere), program="p", model="m", agent_name="RedFox")
    shared.add(f"{slug}:lead")
    tools.send("BlueLake", "lead", "zebra")
    hidden = tools.send("lead", "owner", "zebra")
    project = connect(folder).register("NewOne")
    assert project.send("NewOne", "BlueLake")["sender"] == "NewOne"
    assert len(project.search_messages(query="zebra")) == 1
    assert "No such message" in project.error("get_message", message_id=hidden["id"])
    for other in ("lead", "owner", f"{elsewhere.name}:redfox"):
        assert "acts only as agents that registered" in project.error("fetch_inbox", agent_name=other)
    assert "someone else's account" in project.error("register_agent", program="p", model="m", name="Lead")
    assert "covers only" in project.error("register_agent", project_key=str(elsewhere), program="p", model="m")
    assert "covers only" in project.error("ensure_project", human_key="/")
    assert "not an agent of your project" in project.error("whois", agent_name=f"{elsewhere.name}:redfox")


def test_nobody_acts_as_a_person(shared, tools, folder):
    shared.add(f"{folder.name}:carol", kind="human")
    for person in ("owner", "carol"):
        assert "a person's account" in tools.refused(person, "BlueLake")
    assert "someone else's account" in tools.error("register_agent", program="p", model="m", name="Carol")


def test_stdio_with_a_token_is_that_account_until_it_is_revoked(site, folder):
    site.add("alice", "bob")
    (folder / "notes.txt").write_text("Notes")
    with blocking(over_stdio(site, site.password("alice"), cwd=folder)) as tools:
        assert tools.send("alice", "bob", attachment_paths=["notes.txt"])["sender"] == "alice@localhost"
        assert "acts only as alice" in tools.refused("bob", "alice")
        assert "outside what" in tools.refused("alice", "bob", attachment_paths=[__file__])
        site.ok("account", "password", "alice")
        assert "revoked" in tools.error("fetch_inbox")
    assert "wrong, revoked" in site.error("mcp", env={"AGENT_MAIL_TOKEN": "am_" + "0" * 48})


def test_a_path_stays_inside_the_project(shared, owner, tools, folder, tmp_path):
    outside = tmp_path / f"{folder.name}-private.txt"
    outside.write_text("private")
    (folder / "link.txt").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    for path in (outside, f"../{outside.name}", "link.txt", f"up/{outside.name}", tmp_path / "missing"):
        assert "outside what your project covers" in tools.refused(
            "BlueLake", "GreenCastle", attachment_paths=[str(path)]
        )
    os.mkfifo(folder / "pipe")
    assert "not a plain file" in tools.refused("BlueLake", "GreenCastle", attachment_paths=["pipe"])
    assert "Cannot read" in tools.refused("BlueLake", "GreenCastle", attachment_paths=["missing"])
    assert tools.fetch_inbox(agent_name="GreenCastle") == []

    owner.ensure_project(human_key=str(shared.home.parent))
    above = owner.within(shared.home.parent).register("RedFox")
    assert "gateway's own folder" in above.refused("RedFox", "RedFox", attachment_paths=["home/credentials/owner"])


def test_naming_a_folder_does_not_open_it_to_an_account(shared, folder, connect):
    (folder / "notes.txt").write_text("Notes")
    agent = connect(f"{folder.name}:redfox")
    assert agent.macro_start_session(human_key=str(folder), program="p", model="m")["agent"]["name"] == "redfox"
    assert f"agent-mail project add {folder}" in agent.refused(
        "", "owner", attachment_paths=[str(folder / "notes.txt")]
    )
    shared.ok("project", "add", folder)
    agent.send("", "owner", attachment_paths=["notes.txt"])


def test_the_guard_is_written_only_inside_the_project(tools, folder, tmp_path):
    def git(*args):
        subprocess.run([programs.require("git"), *map(str, args)], check=True, capture_output=True)

    git("init", tmp_path / "other")
    assert "outside what" in tools.error("install_precommit_guard", code_repo_path=str(tmp_path / "other"))
    assert "not in a Git working tree" in tools.error("install_precommit_guard", code_repo_path=str(folder))
    git("init", folder)
    git("-C", folder, "config", "core.hooksPath", tmp_path / "hooks")
    assert "outside what" in tools.error("install_precommit_guard", code_repo_path=str(folder))
    git("-C", folder, "config", "--unset", "core.hooksPath")
    (folder / ".git/hooks/hooks.d").symlink_to(tmp_path / "hooks")
    assert "outside what" in tools.error("install_precommit_guard", code_repo_path=str(folder))
    assert not (tmp_path / "hooks").exists()
    (folder / ".git/hooks/hooks.d").unlink()
    assert tools.install_precommit_guard(code_repo_path=str(folder)) == {"hook_path": f"{folder}/.git/hooks/pre-commit"}


def test_an_image_goes_with_a_webp_copy(tools, folder):
    Image.new("RGBA", (3000, 1500), "red").save(folder / "shot.png")
    Image.new("1", (6000, 6000)).save(folder / "huge.png")
    (folder / "broken.png").write_bytes((folder / "shot.png").read_bytes()[:100])
    (folder / "notes.txt").write_text("Café")
    paths = ["shot.png", "huge.png", "broken.png", "notes.txt"]
    sent = tools.send("BlueLake", "GreenCastle", attachment_paths=paths)
    listed = tools.get_message(message_id=sent["id"])["attachments"]
    assert [one["filename"] for one in listed] == ["shot.png", "shot.webp", *paths[1:]]

    def content(number):
        return tools.start("get_attachment", message_id=sent["id"], number=number).result().content[0]

    assert b64decode(content(1).data) == (folder / "shot.png").read_bytes()
    copy = Image.open(io.BytesIO(b64decode(content(2).data)))
    assert (copy.format, copy.size) == ("WEBP", (2048, 1024))
    assert content(5).text == "Café"
