import smtplib

import pytest

from tests.support.served import mail


@pytest.fixture
def abroad(owner, new_folder):
    """Another project's folder, with the agent RedFox."""
    folder = new_folder()
    owner.macro_start_session(human_key=str(folder), program="p", model="m", agent_name="RedFox")
    return folder


def test_between_projects_a_contact_must_be_accepted(tools, folder, abroad, connect):
    here, there, fox = connect(folder), connect(abroad), f"{abroad.name}:redfox"
    there.set_contact_policy(agent_name="RedFox", policy="open")
    assert "request_contact" in here.refused("GreenCastle", fox)
    asking = {"from_agent": "GreenCastle", "to_agent": "RedFox", "to_project": str(abroad), "reason": "API change"}
    shaken = here.macro_contact_handshake(**asking, auto_accept=True, welcome_body="Hi")
    assert (shaken["link"]["status"], shaken["welcome"]) == ("pending", None)
    link = here.request_contact(**asking)
    assert (link["from_project"], link["to_project"], link["reason"]) == (str(folder), str(abroad), "API change")
    assert "pending" in here.refused("GreenCastle", fox)
    assert "has not asked" in here.error("respond_contact", to_agent="GreenCastle", from_agent=fox, accept=True)
    (notice,) = there.fetch_inbox(agent_name="RedFox", include_bodies=True)
    assert "API change" in notice["body_md"] and "respond_contact" in notice["body_md"]
    assert there.list_contacts(agent_name="RedFox") == [link]

    assert there.respond_contact(to_agent="RedFox", from_agent="GreenCastle", accept=True)["status"] == "accepted"
    sent = here.send("GreenCastle", fox)
    assert there.reply_message(sender_name="RedFox", message_id=sent["id"], body_md="Hi")["to"] == [
        f"{folder.name}:greencastle"
    ]
    assert "request_contact" in here.refused("BlueLake", fox)

    here.respond_contact(to_agent="GreenCastle", from_agent="RedFox", from_project=str(abroad), accept=False)
    assert "accepted contact" in there.refused("RedFox", f"{folder.name}:greencastle")


def test_a_declined_agent_can_neither_write_nor_keep_asking(tools):
    tools.request_contact(from_agent="GreenCastle", to_agent="BlueLake")
    tools.respond_contact(to_agent="BlueLake", from_agent="GreenCastle", accept=False)
    assert "declined" in tools.refused("GreenCastle", "BlueLake")
    assert "declined" in tools.error(
        "macro_contact_handshake", from_agent="GreenCastle", to_agent="BlueLake", auto_accept=True
    )
    tools.set_contact_policy(agent_name="BlueLake", policy="open")
    tools.send("GreenCastle", "BlueLake")


def test_auto_accept_never_overrides_a_policy(tools):
    def shake(asker):
        return {"from_agent": asker, "to_agent": "BlueLake", "auto_accept": True, "welcome_subject": "Hi"}

    tools.register("RedFox", "OldOak")
    shaken = tools.macro_contact_handshake(**shake("GreenCastle"))
    assert (shaken["link"]["status"], shaken["welcome"]["subject"]) == ("accepted", "Hi")
    tools.set_contact_policy(agent_name="BlueLake", policy="contacts_only")
    assert tools.macro_contact_handshake(**shake("RedFox"))["link"]["status"] == "pending"
    tools.set_contact_policy(agent_name="BlueLake", policy="block_all")
    assert "no new contact" in tools.error("macro_contact_handshake", **shake("OldOak"))
    assert "no new contact" in tools.refused("RedFox", "BlueLake")
    tools.send("GreenCastle", "BlueLake")


def test_a_policy_holds_through_smtp_and_the_command(shared, tools, folder):
    blue, lead = f"{folder.name}:bluelake", f"other{folder.name}:lead"
    address = blue.replace(":", ".") + "@localhost"
    command = ("send", "--from", lead, "--to", blue, "--subject", "s")
    shared.add(lead)
    shared.send(lead, address)
    tools.set_contact_policy(agent_name="BlueLake", policy="contacts_only")

    with pytest.raises(smtplib.SMTPRecipientsRefused, match=r"550.*request_contact"):
        shared.send(lead, address)
    with pytest.raises(smtplib.SMTPRecipientsRefused, match="contacts only"), shared.smtp() as client:
        client.send_message(mail("ci@example.org", address))
    assert f"agent-mail link request {lead} {blue}" in shared.error(*command)
    shared.ok("send", "--from", lead, "--to", "*", "--subject", "To all")
    shared.send("owner", address)
    assert [one["trust"] for one in tools.fetch_inbox(agent_name="BlueLake")] == ["owner", "local"]
    assert tools.fetch_inbox(agent_name="GreenCastle")[0]["subject"] == "To all"
    tools.send("BlueLake", lead)

    assert shared.ok("link", "request", lead, blue)["status"] == "pending"
    shared.ok("link", "accept", blue, lead)
    assert [link["status"] for link in shared.ok("link", "list", lead)] == ["accepted"]
    shared.ok(*command)
    shared.send(lead, address)
    assert shared.ok("link", "policy", blue, "auto")["contact_policy"] == "auto"
