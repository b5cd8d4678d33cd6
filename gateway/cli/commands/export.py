"""Write an account's mail as a Maildir or as mbox, with its flags, labels and dates.

A PATH that ends in .mbox is one file with all of the chosen mail. Any other becomes a folder that keeps the account's
folders apart. Trust is not written: to keep everything, use `agent-mail backup`.

examples:
  agent-mail export alice ~/alice-maildir
  agent-mail export alice ~/alice-folders --format mbox
  agent-mail export research:lead sent.mbox --folder Sent
"""

from argparse import ArgumentParser, Namespace

from gateway.cli import chores, runner
from gateway.home import make_folder
from gateway.post import accounts


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("account", metavar="ACCOUNT", help="such as alice or project:name")
    parser.add_argument("path", metavar="PATH", help="a new file or folder")
    parser.add_argument("--format", choices=("maildir", "mbox"), type=str.lower, help="by default, as PATH suggests")
    parser.add_argument("--folder", action="append", default=[], metavar="NAME", help="only this one; repeatable")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> dict[str, object]:
    from gateway.transfer import exporter

    target = chores.path(args.path)
    kind = args.format or (exporter.MBOX if exporter.is_mbox_name(target) else exporter.MAILDIR)
    with runner.store() as db, chores.working() as report:
        account, job = accounts.get(db, args.account), exporter.Export(db, report)
        make_folder(str(target.parent))
        job.run(account, args.folder, target, kind)
    result = {"path": str(target), "format": kind, "exported": sum(job.exported.values()), "folders": job.exported}
    if job.problems:
        chores.failing(result | {"problems": job.problems}, f"Not all could be exported. {job.problems[0]}")
    return result
