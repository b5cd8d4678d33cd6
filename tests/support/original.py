"""agent-mail-cli 0.5.1, which lives in an environment of its own because its command has our name."""

import os
import sys
from pathlib import Path

from tests.support import programs
from tests.support.served import Site


def original(folder):
    """A Site whose command is agent-mail-cli's, on the mailbox `folder`/mail.db."""
    command = Path(sys.prefix, "agent-mail-cli", "bin", "agent-mail")
    if not command.exists():
        programs.missing("needs agent-mail-cli in .venv/agent-mail-cli, which `make test` installs")
    os.makedirs(folder, exist_ok=True)
    site = Site(Path(folder) / "mail.db", [str(command)])
    site.env["AGENT_MAIL_DB"] = site.env.pop("AGENT_MAIL_HOME")
    return site
