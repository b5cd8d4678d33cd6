"""Fuzzes a parser with atheris, which is installed apart: pip install atheris. Flags go to libFuzzer.

python -m tests.reliability.fuzz imap|message|query|verdict [-max_total_time=120]

An input that fails is saved as crash-…, or timeout-… after 10 seconds. With the fix, add it to SEEDS, which are tests.
"""

import encodings.aliases
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gateway", "relay"]):
    from tests.reliability.targets import SEEDS

# Coverage does not see into regular expressions and codecs, so their words are given.
_WORDS = (
    b"\r\n \r\n\r\n \r\n-- =? ?q? ?b? ?= +2AA- \\ud800 &#xd800; &# <!-- <![ *0*= %00 \xef\xbb\xbf \xed\xa0\x80 {0+}\r\n"
)
_CODECS = {*encodings.aliases.aliases.values(), "idna", "punycode", "unicode_escape", "raw_unicode_escape", "undefined"}


def main():
    targets = {target.__name__: target for target in SEEDS}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    target = targets[sys.argv[1]]
    # libFuzzer ends the process without clearing up, and a later run can go on from what this one found.
    corpus = Path(tempfile.gettempdir(), f"agent-mail-fuzz-{target.__name__}")
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS[target]):
        (corpus / f"seed-{number}").write_bytes(seed)
    words = {*_WORDS.split(b" "), *(word for seeds in SEEDS[target] for word in seeds.split())}
    if target.__name__ in ("imap", "message"):
        words |= {name.encode() for name in _CODECS} | {b"9" * 60}
    lines = ['"' + "".join(f"\\x{byte:02x}" for byte in word[:60]) + '"\n' for word in sorted(words)]
    corpus.with_suffix(".dict").write_text("".join(lines))
    flags = [f"-dict={corpus.with_suffix('.dict')}", "-max_total_time=120", "-timeout=10", "-max_len=2048"]
    atheris.Setup([sys.argv[0], str(corpus), *flags, *sys.argv[2:]], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
