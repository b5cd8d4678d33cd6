import asyncio
import re
from pathlib import Path

import pytest
from mcp import MCPError

from tests.support.mcp_client import blocking, over_http, over_stdio, result_of

TOOLS = """
    ensure_project register_agent create_agent_identity whois send_message reply_message fetch_inbox mark_message_read
    acknowledge_message search_messages summarize_thread file_reservation_paths release_file_reservations
    renew_file_reservations force_release_file_reservation request_contact respond_contact list_contacts
    set_contact_policy install_precommit_guard macro_start_session macro_prepare_thread macro_file_reservation_cycle
    macro_contact_handshake wait_for_message get_message get_attachment list_agents health_check
"""
READ_ONLY = """
    whois fetch_inbox search_messages summarize_thread list_contacts wait_for_message get_message get_attachment
    list_agents health_check
"""


def test_every_tool_is_there_briefly_described_and_documented(owner):
    listed = owner.portal.call(owner.client.list_tools).tools
    assert {tool.name for tool in listed} == set(TOOLS.split())
    assert {tool.name for tool in listed if tool.annotations.read_only_hint} == set(READ_ONLY.split())
    assert all(10 < len(tool.description) < 260 for tool in listed)
    manual = (Path(__file__).parents[2] / "docs" / "mcp.md").read_text()
    for tool in listed:
        row = re.search(rf"^\| `{tool.name}` \|.*", manual, re.MULTILINE)[0]
        assert [
            name for name in tool.input_schema.get("properties", ()) if name not in row + "project_key agent_name"
        ] == []


def test_the_workflow_of_a_task(owner, folder):
    started = owner.macro_start_session(human_key=str(folder), program="codex", model="m", paths=["src/auth/**"])
    name, tools = started["agent"]["name"], owner.within(folder).register("BlueLake")
    assert re.fullmatch(r"[A-Z][a-z]+[A-Z][a-z]+", name)
    assert started["agent"]["address"] == f"{folder.name}.{name.lower()}@localhost"
    assert (started["project"]["slug"], started["inbox"]) == (folder.name, [])
    assert [one["path"] for one in started["file_reservations"]["granted"]] == ["src/auth/**"]

    body = "Starting on login.\n\n- [ ] write tests\n- [ ] update docs"
    sent = tools.send(
        name, "bluelake", "[bd-123] Start", body, thread_id="bd-123", importance="high", ack_required=True
    )
    assert (sent["sender"], sent["to"], sent["thread_id"]) == (name, ["BlueLake"], "bd-123")
    assert tools.fetch_inbox(agent_name="BlueLake") == [sent]
    assert tools.fetch_inbox(agent_name="BlueLake", include_bodies=True) == [sent | {"body_md": body}]

    acked = tools.acknowledge_message(agent_name="BlueLake", message_id=sent["id"])
    assert acked["read_at"] and acked["acked_at"]
    assert tools.mark_message_read(agent_name="BlueLake", message_id=sent["id"])["read_at"] == acked["read_at"]
    reply = tools.reply_message(sender_name="BlueLake", message_id=sent["id"], body_md="- [x] Write tests")
    assert (reply["thread_id"], reply["to"], reply["importance"]) == ("bd-123", [name], "high")
    assert reply["subject"] == "Re: [bd-123] Start"

    joined = tools.macro_prepare_thread(thread_id="bd-123", program="p", model="m")
    assert joined["thread"] == tools.summarize_thread(thread_id=reply["id"])
    assert joined["thread"]["participants"] == [name, "BlueLake"]
    assert joined["thread"]["key_points"] == ["Starting on login."]
    assert joined["thread"]["action_items"] == joined["thread"]["open_checkboxes"] == ["update docs"]
    assert [one["path"] for one in tools.release_file_reservations(agent_name=name)["released"]] == ["src/auth/**"]


def test_registering_again_updates_the_profile_and_a_new_identity_is_always_new(tools):
    tools.register_agent(program="a", model="b", name="GreenCastle", task_description="Login")
    again = tools.register_agent(program="codex", model="c", name="greencastle")
    assert (again["name"], again["program"], again["task_description"]) == ("GreenCastle", "codex", "Login")
    assert tools.whois(agent_name="GREENCASTLE").items() >= again.items()
    made = {tools.create_agent_identity(program="p", model="m")["name"] for _ in range(3)}
    assert len(made) == 3
    assert {one["name"] for one in tools.list_agents()} == made | {"GreenCastle", "BlueLake"}


def test_folders_of_one_name_stay_apart(owner, tmp_path):
    first, second = (tmp_path / side / "Café API" for side in "ab")
    slugs = [owner.ensure_project(human_key=key)["slug"] for key in (str(first), str(second), f"{first}/../Café API/")]
    assert slugs == ["cafe-api", "cafe-api-2", "cafe-api"]
    here, there = (owner.within(key).register("GreenCastle", "BlueLake") for key in (first, second))
    here.send("GreenCastle", "BlueLake", "zebra", thread_id="bd-1")
    here.file_reservation_paths(agent_name="GreenCastle", paths=["**"])
    assert there.fetch_inbox(agent_name="BlueLake") == there.search_messages(query="zebra") == []
    assert "No thread bd-1" in there.error("summarize_thread", thread_id="bd-1")
    assert there.file_reservation_paths(agent_name="BlueLake", paths=["a.py"])["conflicts"] == []


def test_resources(tools, folder):
    sent = tools.send("GreenCastle", "BlueLake", body="Text", thread_id="fix/login:1")
    tools.macro_file_reservation_cycle(agent_name="BlueLake", paths=["old.py"], auto_release=True)
    (held,) = tools.file_reservation_paths(agent_name="BlueLake", paths=["a.py"])["granted"]
    whole, slug = sent | {"body_md": "Text"}, folder.name
    assert tools.resource(f"resource://inbox/BlueLake?project={folder}") == [sent]
    assert tools.resource(f"resource://inbox/BlueLake?include_bodies=true&limit=1&project={slug}") == [whole]
    assert tools.resource(f"resource://inbox/{slug}:bluelake") == [sent]
    for thread in ("fix/login:1", "fix%2Flogin%3A1"):
        assert tools.resource(f"resource://thread/{thread}?project={folder}&include_bodies=true") == [whole]
    assert tools.resource(f"resource://message/{sent['id']}?project={folder}") == whole
    assert tools.resource(f"resource://file_reservations/{slug}") == [held]
    assert len(tools.resource(f"resource://file_reservations/{slug}?active_only=false")) == 2
    agents = tools.list_agents()
    assert tools.resource(f"resource://project/{slug}")["agents"] == agents
    for key in (folder, str(folder)[1:], slug):
        assert tools.resource(f"resource://agents/{key}") == agents
    assert str(folder) in [project["human_key"] for project in tools.resource("resource://projects")]
    with pytest.raises(MCPError, match="Did you mean BlueLake"):
        tools.resource(f"resource://inbox/BlueLak?project={folder}")


def test_mistakes_get_the_cure(tools, folder):
    assert "Did you mean GreenCastle?" in tools.error("whois", agent_name="GreenCastel")
    assert "Did you mean BlueLake?" in tools.refused("GreenCastle", "BlueLak")
    assert "register_agent" in tools.error("fetch_inbox", agent_name="Zzz")
    for key in (f"{folder}x", f"{folder}/src"):
        assert f"Did you mean {folder}" in tools.error("list_agents", project_key=key)
    assert "absolute path" in tools.error("ensure_project", human_key="src/backend")
    assert "letters, digits" in tools.error("register_agent", program="p", model="m", name="Green Castle")
    assert "reserved" in tools.error("register_agent", program="p", model="m", name="Human-Overseer")
    assert "ISO 8601" in tools.error("fetch_inbox", agent_name="BlueLake", since_ts="yesterday")
    assert "fetch_inbox" in tools.error("mark_message_read", agent_name="BlueLake", message_id="7")
    assert "Only the command line and the owner broadcast" in tools.refused("BlueLake", "*")
    assert "no parameter exclusiv" in tools.error("file_reservation_paths", agent="BlueLake", paths="a", exclusiv=False)
    assert re.search("subject: Field required.*importance: .*'urgent'", tools.error("send_message", importance="asap"))
    assert "Did you mean send_message" in tools.error("send_mesage")
    assert "No reservation" in tools.error("force_release_file_reservation", agent="BlueLake", reservation_id=10**30)
    assert tools.file_reservation_paths(agent="BlueLake", paths="a.py", ttl=60)["granted"][0]["path"] == "a.py"


@pytest.mark.parametrize("text", ["", " ", "\0", "a\r\nBcc: x@example.org", "../..", "@", ":", "é" * 5000, "%s'\"[{"])
def test_no_text_in_any_parameter_crashes_a_tool(tools, folder, text):
    sent = tools.send("GreenCastle", "BlueLake")
    usual = dict.fromkeys(("agent_name", "sender_name", "from_agent"), "BlueLake") | {
        "to_agent": "GreenCastle",
        "to": ["GreenCastle"],
        "message_id": sent["id"],
        "human_key": str(folder),
        "paths": ["a"],
        "policy": "auto",
        "accept": True,
        "reservation_id": 0,
        "timeout_seconds": 0,
    }
    for tool in tools.portal.call(tools.client.list_tools).tools:
        names = list(tool.input_schema.get("properties", ()))
        base = {
            name: usual.get(name, "x")
            for name in names
            if name in usual or name in tool.input_schema.get("required", ())
        }
        for name in [name for name in names if "string" in str(tool.input_schema["properties"][name])]:
            done = tools.start(tool.name, **base | {name: text}).result()
            assert not done.is_error or done.content[0].text != f"Error executing tool {tool.name}", name


async def test_fifty_agents_at_once(shared, tools, folder):
    project = {"project_key": str(folder)}

    async def work(client):
        started = await client.call_tool("register_agent", project | {"program": "p", "model": "m"})
        name = result_of(started)["name"]
        grant = await client.call_tool("file_reservation_paths", project | {"agent_name": name, "paths": ["src/**"]})
        mail = {"sender_name": name, "to": ["BlueLake"], "subject": name, "body_md": "Hi."}
        result_of(await client.call_tool("send_message", project | mail))
        return name, result_of(grant)

    # Half come through the server, and half through processes that write to the store themselves.
    async with over_http(shared, shared.password("owner")) as http, over_stdio(shared) as a, over_stdio(shared) as b:
        done = dict(await asyncio.gather(*(work((http, a, http, b)[number % 4]) for number in range(50))))
    assert len(done) == 50
    assert {message["subject"] for message in tools.fetch_inbox(agent_name="BlueLake", limit=100)} == set(done)
    ids = sorted(grant["granted"][0]["id"] for grant in done.values())
    for grant in done.values():
        earlier = [holder["id"] for conflict in grant["conflicts"] for holder in conflict["holders"]]
        assert earlier == ids[: ids.index(grant["granted"][0]["id"])]


def test_stdio_needs_no_server(site, folder):
    with blocking(over_stdio(site)) as stdio:
        stdio.macro_start_session(human_key=str(folder), program="p", model="m", agent_name="GreenCastle")
        tools = stdio.within(folder).register("BlueLake")
        waiting = tools.start("wait_for_message", agent_name="BlueLake")
        sent = tools.send("GreenCastle", "BlueLake", body="The quick brown fox")
        assert result_of(waiting.result())["messages"][0]["id"] == sent["id"]
        assert [hit["snippet"] for hit in tools.search_messages(query="qui*")] == ["The quick brown fox"]
        assert str(folder) in str(tools.resource("resource://projects"))
    site.ok("archive")
    assert len(list(site.home.glob(f"archive/projects/{folder.name}/messages/**/*.md"))) == 1


def test_the_sdk_is_loaded_by_the_first_request(site):
    maps = Path(f"/proc/{site.start().process.pid}/maps")
    if not maps.exists():
        pytest.skip("needs /proc")
    assert "pydantic_core" not in maps.read_text()
    with blocking(over_http(site, site.password("owner"))) as tools:
        assert tools.health_check() == {"ok": True}
    assert "pydantic_core" in maps.read_text()
