import itertools
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gateway.coordination import globs
from tests.support import programs

NAMES = ["".join(letters) for length in (1, 2, 3) for letters in itertools.product("ab", repeat=length)]
PATHS = ["/".join(names) for depth in (1, 2, 3) for names in itertools.product(NAMES, repeat=depth)]
GIT_FILES = "a.py b.ts .env src/a.py src/b.ts src/x/a.py src/x/y/a.py src/x/y/-.py docs/a b/a.py v1 v] va a*b"
GIT_PATTERNS = r"""
    * ** *.py **/*.py **/a.py src src/* src/** src/**/a.py src/*/a.py src/*/** **/x/** **/y s?c/*.ts **.py src/**.py
    */a.py v[0-9] v[!0-9] v[^a] v[]] v[!]] v[[:alpha:]] v[[:digit:]a] v[a-] v[9-0] v[ src/x/y/[a-].py a\*b app/[id]
    app/[id]/page.tsx app/\[id\]/* src[/]a.py src?a.py ***/a.py v[\]]
"""

names = st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]"]), min_size=1, max_size=2).map("".join)
patterns = st.lists(names | st.just("**"), min_size=1, max_size=2).map("/".join)


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/**/*.ts", "src/auth/*", True),
        ("src/*.py", "docs/**", False),
        ("src/*.py", "src/*.ts", False),
        ("src/*.py", "src/auth/**", False),
        ("src/*", "src/auth/login.py", False),
        ("**/test_*", "src/**/*.py", True),
        ("src/**/*.ts", "src/a.ts", True),
        ("src/*", "src/*/a.py", False),
        ("src/**", "src.py", False),
        ("src/auth", "src/auth/*.ts", True),
        ("src/auth", "src/authors/a.ts", False),
        ("notes.md", "**/*.ts", False),
        ("a*b*c", "a?c", True),
        ("a*bb*c", "a?c", False),
        ("a/**/b/**/c", "a/*/c", True),
        ("a/**/b/b/**/c", "a/*/c", False),
        ("v[0-4].md", "v[!0-9].md", False),
        ("v[0-4].md", "v[[:digit:]].md", True),
        ("app/[id]/page.tsx", "app/*/page.tsx", True),
        ("app/[id]/**", "app/[id]/page.tsx", True),
        ("app/[id]/page.tsx", "app/[slug]/page.tsx", False),
        (r"a\*.py", "ab.py", False),
        ("*a" * 500 + "b", "a" * 1000, False),
    ],
)
def test_overlap(one, other, expected):
    assert globs.overlap(one, other) == globs.overlap(other, one) == expected


def test_a_folder_meets_what_could_be_in_it():
    assert globs.overlap("src/auth", "**/*.ts", one_is_folder=True)
    assert not globs.overlap("src/auth", "docs/**/*.ts", one_is_folder=True)


@settings(max_examples=150)
@given(patterns, patterns)
def test_patterns_overlap_exactly_when_some_path_is_covered_by_both(one, other):
    paths = globs.Paths(PATHS)
    common = set(paths.covered_by(one)) & set(paths.covered_by(other))
    # A bracket may also stand for itself, in a name that PATHS lacks.
    assume(common or "[" not in one + other)
    assert globs.overlap(one, other, globs.stem(one) == one, globs.stem(other) == other) == bool(common)


@given(st.text("ab/*?[]!^-\\:é\n", min_size=1), st.text("ab/*?[]!^-\\:é\n", min_size=1))
def test_any_text_is_a_pattern_that_covers_itself(one, other):
    assert globs.overlap(one, other) == globs.overlap(other, one)
    assert globs.Paths([one]).covered_by(one) == [one]


@given(st.lists(st.tuples(patterns, st.booleans()), max_size=8))
def test_neighbours_leave_out_no_pair_that_overlaps(some):
    offered = {frozenset((one, other)) for one, others in globs.neighbours(some) for other in others}
    for (one, (a, a_folder)), (other, (b, b_folder)) in itertools.combinations(enumerate(some), 2):
        assert {one, other} in offered or not globs.overlap(a, b, a_folder, b_folder)


def test_many_stars_do_not_make_matching_hang():
    assert globs.Paths(["a" * 250 + "/b"]).covered_by("*a" * 100 + "b") == []
    assert globs.Paths(["a/" * 200 + "b/c"]).covered_by("**/a/" * 50 + "**/b") == []


def test_a_pattern_covers_what_git_says(tmp_path):
    files = [*GIT_FILES.split(), "app/[id]/page.tsx", "app/i/page.tsx", "new\nline.py", "with space/a.py"]
    git = [programs.require("git"), "-C", tmp_path]
    subprocess.run([*git, "init", "-q"], check=True)
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    subprocess.run([*git, "add", "."], check=True)
    for pattern in GIT_PATTERNS.split():
        listed = subprocess.check_output([*git, "ls-files", "-z", f":(glob){pattern}"], text=True).split("\0")[:-1]
        assert globs.Paths(files).covered_by(pattern) == sorted(listed), pattern
