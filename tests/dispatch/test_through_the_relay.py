"""Wakes by outside mail, through the Gmail double."""

from gateway import Gateway
from tests.doubles.gmail import Gmail
from tests.relaying.rig import FRIEND, Rig
from tests.support.served import eventually
from tests.support.waking import add_wake, wake_log


def test_a_forged_contact_wakes_nobody_and_a_loop_with_a_real_one_ends(tmp_path):
    with Gmail(tmp_path / "provider") as provider:
        rig = Rig(tmp_path / "home", provider).link()
        add_wake(rig.site, "bob", ["agent-mail", "send", "--from", "bob", "--to", FRIEND, "--subject", "Again"])
        with Gateway(rig.site.home, settings={"wake.chain": 3}) as gateway:
            rig.arrive("Forged", signed_by="example.net")
            for turn in range(1, 4):
                rig.arrive("A new thread")
                eventually(lambda turn=turn: len(provider.outgoing) == turn)
            rig.arrive("A new thread")
            lines = sorted(wake_log(rig.site, "bob", 5), key=lambda line: line["events"])
            told = [message["Subject"] for message in gateway.messages("owner")]
    assert [line["reason"].partition(":")[0] or line["outcome"] for line in lines] == [
        "stranger",
        "ok",
        "ok",
        "ok",
        "budget spent",
    ]
    assert told.count("Wake budget spent for bob") == 1
