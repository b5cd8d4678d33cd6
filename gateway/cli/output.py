"""What the command prints: JSON in UTF-8, with no character that a terminal would act on."""

from __future__ import annotations

import json
import os
import sys

from gateway.errors import GatewayError

# json escapes only what is below 0x20. These are DEL, the C1 controls, the bidirectional controls and lone surrogates.
_UNSAFE = r"[\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


class Failure(GatewayError):
    """An error with an exit code of its own."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def encode(value: object, indent: int | None) -> bytes:
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    if "\x7f" in text or not (text.isascii() or text.replace("\n", "").isprintable()):
        import re

        text = re.sub(_UNSAFE, lambda found: f"\\u{ord(found[0]):04x}", text)
    return text.encode() + b"\n"


def show(value: object, indent: int | None = 2) -> None:
    write(encode(value, indent))


def write(data: bytes) -> None:
    """All of it, or an error."""
    try:
        if sys.stdout is None:
            raise OSError("standard output is closed")
        rest = memoryview(data)
        while rest:  # Unbuffered, a write may take only a part.
            rest = rest[sys.stdout.buffer.write(rest) or 0 :]
        sys.stdout.buffer.flush()
    except OSError as error:
        if sys.stdout is not None:  # Or Python would try what is buffered again at exit, and print its own error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise Failure(f"Cannot write output: {error}", 1) from None


def fail(message: str, exit_code: int = 1) -> int:
    if sys.stderr is not None:
        sys.stderr.buffer.write(encode({"error": message}, None))
        sys.stderr.buffer.flush()
    return exit_code
