"""What the command prints: JSON in UTF-8, with no character that a terminal would act on."""

import json
import re
import sys

# json escapes only what is below 0x20. These are DEL, the C1 controls, the bidirectional controls and lone surrogates.
_UNSAFE = r"[\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def encode(value: object, indent: int | None) -> bytes:
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    if not text.isascii() or "\x7f" in text:
        text = re.sub(_UNSAFE, lambda found: f"\\u{ord(found[0]):04x}", text)
    return text.encode() + b"\n"


def show(value: object, indent: int | None = 2) -> None:
    sys.stdout.buffer.write(encode(value, indent))
    sys.stdout.buffer.flush()


def fail(message: str, exit_code: int = 1) -> int:
    sys.stderr.buffer.write(encode({"error": message}, None))
    sys.stderr.buffer.flush()
    return exit_code
