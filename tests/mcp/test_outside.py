"""Outside addresses, against the Gmail double."""

from tests.doubles.gmail import Gmail
from tests.relaying.rig import FRIEND, Rig
from tests.support.mcp_client import blocking, over_stdio
from tests.support.served import eventually

SECRET = "AKIA" + "Q7ZP4KXW2MVB9RTC"


def test_outside_mail_meets_the_same_guard_and_stays_out_of_the_archive(tmp_path, folder):
    with Gmail(tmp_path / "provider") as provider:
        rig = Rig(tmp_path / "home", provider)
        with blocking(over_stdio(rig.site)) as stdio:
            stdio.ensure_project(human_key=str(folder))
            tools = stdio.within(folder).register("GreenCastle", "BlueLake")
            assert "no relay is linked" in tools.refused("GreenCastle", FRIEND)
            rig.link()
            queued = tools.send("GreenCastle", FRIEND)
            assert queued["outside"]["state"] == "queued" and "No server is running" in queued["outside"]["note"]
            held = [
                tools.send("GreenCastle", "BlueLake", bcc=["unknown@example.org"]),
                tools.send("GreenCastle", FRIEND, body=f"The key is {SECRET}"),
            ]
            assert [sent["outside"]["state"] for sent in held] == ["held", "held"]
            assert [one["id"] for one in tools.fetch_inbox(agent_name="BlueLake")] == [held[0]["id"]]
            rig.start()
            try:
                eventually(lambda: rig.site.events("message.sent"))
                rig.arrive("Answer", tag=f"{folder.name}.greencastle")
                (answer,) = tools.wait_for_message(agent_name="GreenCastle", senders=[FRIEND])["messages"]
            finally:
                rig.stop()
        assert (answer["sender"], answer["trust"]) == (FRIEND, "contact")
        assert [event["message_id"] for event in rig.site.events("message.sent")] == [queued["id"]]
        rig.site.ok("archive")
        assert list(rig.site.home.glob("archive/**/agents/*")) and not list(rig.site.home.glob("archive/**/messages"))
