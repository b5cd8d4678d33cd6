"""`make bench`, or `make bench ARGS="smtp imap"` for some: prints each benchmark's table."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"No such benchmark: {', '.join(unknown)}. Choose from: {', '.join(known)}")
for name in sys.argv[1:] or known:
    print(f"\n## {name}\n\n| Work | Ours | Peers (our lead) | Goal |\n|---|---|---|---|", flush=True)
    try:
        for row in import_module(f"tests.bench.bench_{name}").run():
            print(row.line(), flush=True)
    except pytest.skip.Exception as reason:
        print(f"\nThe rest was not run: it {reason}")
