"""Parses an agent's command by the table. argparse would cost a fifth of the run, and reports one fault at a time."""

from __future__ import annotations

from gateway.cli import output, table
from gateway.errors import GatewayError, Invalid
from gateway.lean import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ParamSpec, TypeVar

    P = ParamSpec("P")
    T = TypeVar("T")
    Spec = dict[str, dict[str, Any]]

USAGE = 2


class Args(dict[str, "Any"]):
    """What was given, by name without dashes. Anything else reads as its default."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def __missing__(self, name: str) -> Any:
        argument = self.spec.get("--" + name) or self.spec.get(name) or {}
        return [] if argument.get("repeatable") or argument.get("variadic") else argument.get("default")


class Problems(list[str]):
    """Every fault of a call, so that one retry can mend them all."""

    def check(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return step(*args, **kwargs)
        except GatewayError as error:
            self.append(str(error))
            return None

    def text(self, command: str) -> str:
        found = list(dict.fromkeys(self))
        numbered = "".join(f"\n\n{number}) {problem}" for number, problem in enumerate(found, 1))
        return found[0] if len(found) == 1 else f"{len(found)} problems with this {command}:{numbered}"

    def report(self, command: str) -> None:
        if self:
            raise Invalid(self.text(command))


def run(command: str, argv: list[str]) -> int:
    try:
        args = parse(command, argv)
    except GatewayError:
        if command == "hook" and "--init" not in argv:  # Exit 2 from a hook would block the user's prompt.
            return 0
        raise
    if args is None:
        from gateway.cli.agent.describe import help_text

        output.write(help_text(command).encode())
        return 0
    module, _, function = str(table.COMMANDS[command]["run"]).partition(".")
    # importlib would import the warnings module.
    result = getattr(__import__(f"gateway.cli.agent.{module}", fromlist=[function]), function)(args)
    try:
        if result is not None:
            output.show(result)
    except output.Failure as error:
        if table.COMMANDS[command].get("mutating"):
            raise Invalid(f"{error}. The {command} itself was done: do not repeat it.") from None
        raise
    return 0


def parse(command: str, argv: list[str]) -> Args | None:
    """None if help was asked for."""
    spec: Spec = table.COMMANDS[command]["args"]  # type: ignore[assignment]
    args, problems = Args(spec), Problems()
    loose: list[str] = []
    named: set[str] = set()
    rest = argv[::-1]
    while rest:
        word = rest.pop()
        if word == "--":
            loose += reversed(rest)
            break
        if word == "-h" or (len(word) > 2 and "--help".startswith(word) and not _flags(spec, word)):
            return None
        if not word.startswith("--") or " " in word.partition("=")[0]:
            loose.append(word)
            continue
        given, equals, value = word.partition("=")
        flags = _flags(spec, given)
        has_value = bool(rest) and not _is_flag(spec, rest[-1])
        if len(flags) != 1:
            problems.append(_unknown(spec, given, flags))
            if has_value and not equals:
                rest.pop()
            continue
        named.add(flag := flags[0])
        if spec[flag]["type"] == "bool":
            args[flag[2:]] = True
            if equals:
                problems.append(f"{flag} takes no value.")
        elif equals or has_value:
            problems.check(_set, args, flag, value if equals else rest.pop())
        else:
            problems.append(f"{flag} needs a value.")
    for name, argument in spec.items():
        while argument.get("positional") and loose and (argument.get("variadic") or name not in named):
            named.add(name)
            problems.check(_set, args, name, loose.pop(0))
    # agent-mail-cli exits 1, not 2, without --older-than, so `cleanup` asks for that itself.
    missing = [name for name in spec if spec[name].get("required") and name not in (*named, "--older-than")]
    if missing:
        problems.append(f"Required, but missing: {', '.join(missing)}.")
    if loose:
        problems.append(f"Unexpected: {' '.join(loose)[:200]}. Put quotes around a value that has spaces.")
    if problems:
        raise output.Failure(f"{problems.text(command)} See: agent-mail describe {command}", USAGE)
    _check_values(command, args)
    return args


def _flags(spec: Spec, given: str) -> list[str]:
    """The flags that this may be short for."""
    found = [given] if given in spec else [name for name in spec if name.startswith(given) and given != "--"]
    return [name for name in found if spec[name].get("core")] or found


def _is_flag(spec: Spec, word: str) -> bool:
    """Anything else after a flag is its value, even if it starts with dashes, as a list or a rule in Markdown does."""
    name = word.partition("=")[0]
    return name.startswith("--") and name[2:3].isalpha() and name[2:].replace("-", "").isalpha()


def _unknown(spec: Spec, given: str, flags: list[str]) -> str:
    if flags:
        return f"{given} could be {' or '.join(flags)}. Spell it out."
    from difflib import get_close_matches

    close = get_close_matches(given[:50], [name for name in spec if not spec[name].get("removed")], 1, 0.7)
    return f"Unknown flag {given[:50]}." + (f" Did you mean {close[0]}?" if close and close[0][0] == "-" else "")


def _set(args: Args, name: str, text: str) -> None:
    argument = args.spec[name]
    value: object = text
    if argument["type"] != "str":
        try:
            value = max(-(2**62), min(int(text), 2**62)) if argument["type"] == "int" else float(text)
        except ValueError:
            raise Invalid(
                f"{name} takes a {'whole ' * (argument['type'] == 'int')}number, not {text[:50]!r}."
            ) from None
    if "choices" in argument and (value := text.lower()) not in argument["choices"]:
        raise Invalid(f"{name} is one of {', '.join(argument['choices'])}, not {text[:50]!r}.")
    key = name.removeprefix("--")
    args[key] = [*args[key], value] if argument.get("repeatable") or argument.get("variadic") else value


def _check_values(command: str, args: Args) -> None:
    problems = Problems()
    for key, value in args.items():
        name = key if key in args.spec else "--" + key
        if reason := args.spec[name].get("removed"):
            problems.append(f"{name} was removed. {reason}")
        try:
            "".join(map(str, value if isinstance(value, list) else [value])).encode()
        except UnicodeEncodeError:
            problems.append(f"{name} is not valid UTF-8. Give it as UTF-8 text.")
    problems.report(command)
