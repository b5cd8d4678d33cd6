"""Runs the commands under commands/, each a module named for its command.

A module's docstring is its help. Its `configure(parser)` adds the arguments, and sets the default `run`: a function of
the arguments whose result, unless None, is printed. A command is the owner's unless it sets `owner_only=False` too.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from gateway import __version__
from gateway.cli import output, table
from gateway.errors import Invalid
from gateway.home import Home
from gateway.post import credentials
from gateway.store import database, imports
from gateway.store.database import Database

_EXAMPLES = """examples:
  agent-mail serve
  agent-mail send --from research:lead --to deploy:worker --subject "Fix the deploy"
  agent-mail read deploy:worker
  agent-mail COMMAND --help"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(output.fail(f"{message}. See: {self.prog} --help", 2))


def command_names() -> list[str]:
    files = os.listdir(os.path.join(os.path.dirname(__file__), "commands"))
    return sorted(file.removesuffix(".py") for file in files if file.endswith(".py") and not file.startswith("_"))


def load(name: str) -> ModuleType:
    return import_module(f"gateway.cli.commands.{name}")


def build_parser(only: str = "") -> Parser:
    """For one command if `only` names one, so that the others are not imported."""
    parser = Parser(
        prog="agent-mail",
        description="Mail for coding agents and the people who run them.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"agent-mail-gateway {__version__}")
    parser.set_defaults(owner_only=True)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    known = command_names()
    for name, entry in table.COMMANDS.items() if only not in known else ():  # Only for the list in --help.
        commands.add_parser(name, help=str(entry["description"]).partition(". ")[0].removesuffix(".") + ".")
    for name in [only] if only in known else known:
        module = load(name)
        text = module.__doc__ or ""
        command = commands.add_parser(
            name, help=text.partition("\n")[0], description=text, formatter_class=argparse.RawTextHelpFormatter
        )
        module.configure(command)
        _give_verbs_examples(command, text)
    return parser


def _give_verbs_examples(command: argparse.ArgumentParser, text: str) -> None:
    for action in command._actions:
        for verb in action.choices.values() if isinstance(action, argparse._SubParsersAction) else ():
            if examples := [line for line in text.splitlines() if f"{line} ".startswith(f"  {verb.prog} ")]:
                verb.epilog = "\n".join(("examples:", *examples))
                verb.formatter_class = argparse.RawDescriptionHelpFormatter


def _check_command(name: str) -> None:
    known = [*table.COMMANDS, *command_names()]
    if name not in known and not name.startswith("-"):
        from difflib import get_close_matches

        close = "".join(f" Did you mean {other}?" for other in get_close_matches(name.lower()[:50], known, 1))
        raise output.Failure(f"Unknown command {name[:50]!r}.{close} See: agent-mail --help", 2)


def run(argv: list[str]) -> int:
    _check_command(argv[0])
    try:
        "".join(argv).encode()
    except UnicodeEncodeError:
        raise Invalid("An argument is not valid UTF-8. Give it as UTF-8 text.") from None
    args = build_parser(argv[0]).parse_args(argv)
    args.argv = argv
    if args.owner_only and os.environ.get(credentials.TOKEN_VARIABLE):
        with store() as db:
            credentials.require_owner(db, f"agent-mail {argv[0]}")
    if argv[0] == "serve" and not args.trust_loopback and imports.is_present():
        _import_first()
    if any(isinstance(value, int) and abs(value) >= 2**63 for value in vars(args).values()):  # SQLite's limit
        raise output.Failure(f"A number is too large. See: agent-mail {argv[0]} --help", 2)
    if (result := args.run(args)) is not None:
        output.show(result)
    return 0


def _import_first() -> None:
    """A first use may be the server's. A mailbox that cannot be imported is no reason not to serve the rest."""
    from gateway.cli.agent import session

    try:
        with store() as db:
            session.take_in(db)
    except Invalid as error:
        output.fail(str(error))


@contextmanager
def store() -> Iterator[Database]:
    """The store of the default home."""
    with closing(database.connect(Home())) as db:
        yield db


def read_secret(prompt: str = "Password: ") -> str:
    """For --password-stdin: one line, asked for without echo on a terminal."""
    if sys.stdin.isatty():
        from getpass import getpass

        return getpass(prompt)
    try:
        return sys.stdin.buffer.read(8192).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise Invalid("The password on standard input is not UTF-8. Save it as UTF-8 and try again.") from None
