"""Start an agent when mail comes for it, and see what happened.

The command gets {"account": ..., "events": [...]} on standard input, and a credential for that account in
AGENT_MAIL_TOKEN. It is run as given, with no shell. Wakes run while `agent-mail serve` does.

examples:
  agent-mail wake add research:lead -- ./on-mail.sh
  agent-mail wake add backend:dev --preset claude --dir ~/src/backend
  agent-mail wake add backend:dev --preset claude -- --permission-mode acceptEdits
  agent-mail wake add ci:fixer --preset codex --pool builders --dir /srv/checkout
  agent-mail wake log research:lead
"""

import os
import shutil
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import Any

from gateway.cli import runner
from gateway.dispatch.presets import PRESETS
from gateway.post import accounts, acting, trust, wake_pools, wakes
from gateway.store import serving
from gateway.store.database import Database
from gateway.store.wake_rules import Rule

_ACCOUNT = "such as alice or project:name"


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    add = verbs.add_parser(
        "add", help="set an account's wake command", usage="%(prog)s ACCOUNT [options] -- COMMAND [ARGUMENT ...]"
    )
    add.add_argument("account", metavar="ACCOUNT", help=_ACCOUNT)
    add.add_argument("--preset", choices=PRESETS, help="start this agent program; after -- go options of its own")
    add.add_argument("--dir", metavar="FOLDER", help="where it runs (default: here)")
    add.add_argument("--timeout", type=float, metavar="SECONDS", help="its time limit (default: wake.timeout_seconds)")
    add.add_argument("--pool", help="run it on this pool's `agent-mail worker` machines")
    add.add_argument("--to-only", action="store_true", help="wake only when on To, whatever a wake list says")
    add.add_argument("--allow-anonymous", action="store_true", help="local SMTP without sign-in wakes it too")
    add.add_argument("--allow-strangers", action="store_true", help="anyone at all wakes it")
    add.add_argument(
        "--allow-automatic",
        action="append",
        metavar="SENDER",
        help="this address's or domain's automatic mail wakes it",
    )
    add.set_defaults(run=_add)
    _take_command(add)
    verbs.add_parser("list", help="list the wake commands").set_defaults(run=_list)
    log = verbs.add_parser("log", help="show the latest wakes and skips, newest first")
    log.add_argument("account", metavar="ACCOUNT", nargs="?", help="only this account's")
    log.add_argument("--limit", type=_count, default=100, metavar="N", help="default 100")
    log.set_defaults(run=_log)
    for name, change, text in (
        ("stop", wakes.stop, "end its worker and drop its queued wakes; mail still arrives"),
        ("resume", wakes.resume, "let new mail wake it again, with full budgets"),
    ):
        verb = verbs.add_parser(name, help=text)
        verb.add_argument("account", metavar="ACCOUNT", help=_ACCOUNT)
        verb.set_defaults(run=_change, change=change)
    remove = verbs.add_parser("remove", help="stop it, and remove its wake command")
    remove.add_argument("account", metavar="ACCOUNT", help=_ACCOUNT)
    remove.set_defaults(run=_remove)
    key = verbs.add_parser("key", help="replace the key by which a pool's workers sign in")
    key.add_argument("pool", metavar="POOL")
    key.set_defaults(run=_key)


def _take_command(parser: ArgumentParser) -> None:
    """Keep all that follows the first `--` from argparse, which would drop a second one, as in `git log -- FILE`."""
    parse = parser.parse_known_args

    def parse_ours(args: Sequence[str], namespace: Namespace | None = None) -> tuple[Namespace, list[str]]:
        end = args.index("--") if "--" in args else len(args)
        found, unknown = parse(args[:end], namespace or Namespace())
        if unknown:
            parser.error(f"unrecognized arguments: {' '.join(unknown)}. The command goes after --")
        found.words = list(args[end + 1 :])
        return found, []

    parser.parse_known_args = parse_ours  # type: ignore[method-assign, assignment]


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError("give a whole number")
    return min(int(text), 2**31)


def _add(args: Namespace) -> dict[str, Any]:
    command = args.words
    if args.preset and (not command or command[0].startswith("-")):
        command = [args.preset, *command]
    directory = args.dir or "" if args.pool else os.path.abspath(os.path.expanduser(args.dir or "."))
    least = trust.STRANGER if args.allow_strangers else trust.ANONYMOUS if args.allow_anonymous else trust.CONTACT
    with runner.store() as db, db.transaction():
        account = (acting.ensure if acting.is_identity(args.account) else accounts.get)(db, args.account)
        rule = wakes.add(
            db,
            account,
            command,
            preset=args.preset,
            directory=directory,
            pool=args.pool,
            timeout=args.timeout,
            to_only=args.to_only,
            least_trust=least,
            automatic=args.allow_automatic or (),
        )
        (shown,) = wakes.overview(db, account)
        if rule.pool:
            wake_pools.ensure_key(db, rule.pool)
            shown["key_file"] = wake_pools.key_file(db.home, rule.pool)
        return shown | ({"warning": warning} if (warning := _warning(db, rule)) else {})


def _warning(db: Database, rule: Rule) -> str:
    """None of these is refused: the program may be installed later, and the server may have other settings."""
    program, warnings = rule.command[0], []
    if rule.pool and not db.home.settings.nats.url:
        warnings.append("A pool's wakes wait until the server runs with nats.url set.")
    if not rule.pool and not shutil.which(os.path.join(rule.directory, program) if os.sep in program else program):
        shell = " There is no shell; for one, use: -- sh -c 'COMMAND'" if " " in program else ""
        warnings.append(f"{program} was not found, or cannot be run.{shell}")
    if not serving.running(db.home):
        warnings.append("No server is running. New mail will wake it once you run: agent-mail serve")
    return " ".join(warnings)


def _list(_: Namespace) -> list[dict[str, Any]]:
    with runner.store() as db, db.snapshot():
        return wakes.overview(db)


def _log(args: Namespace) -> list[dict[str, Any]]:
    with runner.store() as db, db.snapshot():
        return wakes.log(db, accounts.get(db, args.account) if args.account else None, args.limit)


def _change(args: Namespace) -> dict[str, Any]:
    with runner.store() as db, db.transaction():
        args.change(db, account := accounts.get(db, args.account))
        return wakes.overview(db, account)[0]


def _remove(args: Namespace) -> dict[str, Any]:
    with runner.store() as db, db.transaction():
        wakes.remove(db, account := accounts.get(db, args.account))
        return {"account": account.address, "removed": True}


def _key(args: Namespace) -> dict[str, str]:
    pool = wake_pools.checked_name(args.pool)
    with runner.store() as db, db.transaction():
        wake_pools.new_key(db, pool)
        return {"pool": pool, "key_file": wake_pools.key_file(db.home, pool)}
