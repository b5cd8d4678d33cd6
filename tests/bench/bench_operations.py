"""Import, export, backup, restore, doctor and compact, each as a whole command. BENCH_MESSAGES sets the size."""

import os
import shutil
import subprocess
import time

from gateway.transfer import mbox
from gateway.transfer.saved import Saved
from tests.bench import load
from tests.bench.harness import Row, fresh_site
from tests.support import programs

COUNT = int(os.environ.get("BENCH_MESSAGES", 5000))


def rate(*command, **options):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return COUNT / (time.perf_counter() - start)


def dovecot(folder, source):
    """The rates of doveadm for the same two jobs. It refuses to touch mail as root."""
    folder.mkdir()
    shutil.copy(source, folder / "inbox")
    (folder / "conf").write_text(f"mail_location = maildir:{folder}/store\nssl = no\nstats_writer_socket_path =\n")
    user = {"user": "nobody", "group": "nogroup"} if os.geteuid() == 0 else {}
    if user:
        folder.parent.chmod(0o755)
        for path in (folder, folder / "inbox"):
            shutil.chown(path, **user)
    doveadm = [programs.require("doveadm"), "-c", folder / "conf"]
    options = {"env": {"USER": "alice", "HOME": str(folder)}, "cwd": folder, **user}
    found = {"import": rate(*doveadm, "import", f"mbox:{folder}/in:INBOX={folder}/inbox", "", "all", **options)}
    assert sum(len(os.listdir(folder / "store" / part)) for part in ("new", "cur")) == COUNT
    return found | {"export": rate(*doveadm, "backup", f"mbox:{folder}/out:LAYOUT=maildir++", **options)}


def run():
    with fresh_site() as site:
        work = site.add("alice", "bob").home.parent
        with (work / "in.mbox").open("wb") as file:
            file.writelines(mbox.written(Saved(raw, received=time.time())) for raw in load.messages(COUNT, 4000))
        peer = dovecot(work / "peer", work / "in.mbox") if COUNT <= 20_000 else {}
        os.sync()
        for name, *command in (
            ("import an mbox", "import", "alice", work / "in.mbox"),
            ("import it again", "import", "alice", work / "in.mbox"),
            ("export as mbox", "export", "alice", work / "out.mbox"),
            ("export as Maildir", "export", "alice", work / "out"),
            ("backup", "backup", work / "backup.zip"),
            ("restore", "restore", work / "backup.zip", "--replace"),
            ("doctor", "doctor"),
            ("import a Maildir", "import", "bob", work / "out"),
            ("remove an account and free its space", "account", "remove", "alice"),
        ):
            ports = {f"AGENT_MAIL_SERVER_{door}_PORT": "0" for door in ("SMTP", "SMTPS", "IMAP", "IMAPS", "HTTP")}
            peers = {"doveadm": peer[command[0]]} if peer and name in ("import an mbox", "export as mbox") else {}
            ours = rate(*site.command, *command, env=site.env | ports)
            yield Row(f"{name}, {COUNT:,} of 4 KB", "messages/s", ours, peers, "2x" if peers else "")
