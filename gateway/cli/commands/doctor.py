"""Check the home, the store, ports, certificates, relays, wakes and webhooks, and name the cure for each fault.

It mends nothing and sends no mail. The exit code is 1 if a check failed; a warning leaves it 0.

examples:
  agent-mail doctor
  agent-mail doctor --offline --json
"""

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from gateway.cli import chores, output

if TYPE_CHECKING:
    from gateway.doctor.findings import Finding

_COLORS = {"ok": "green", "warning": "yellow", "failed": "red"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="do not sign in to relays or connect to NATS")
    parser.add_argument("--json", action="store_true", help="print JSON on a terminal too")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> None:
    from gateway.doctor import findings, visit

    with chores.working() as report:
        found = list(visit.everything(not args.offline, report))
    failed = [one.check for one in found if one.status == findings.FAILED]
    if sys.stdout.isatty() and not args.json:
        _draw(found)
    else:
        output.show({"ok": not failed, "checks": [one._asdict() for one in found]})
    if failed:
        raise output.Failure(f"These checks failed: {', '.join(dict.fromkeys(failed))}. Each names its cure.", 1)


def _draw(found: "list[Finding]") -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table("", "", Column(overflow="fold"), box=None, show_header=False)
    for check, status, *words in found:
        # They may quote a provider or a webhook's receiver.
        detail, cure = ("".join(c if c.isprintable() else " " for c in text or "") for text in words)
        text = Text.assemble(detail, (f"\n{cure}" if cure else "", "bold"))
        table.add_row(Text(status, _COLORS[status]), check, text)
    Console().print(table)
