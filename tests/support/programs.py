"""System programs that some tests need."""

import os
import shutil

import pytest

# Debian keeps servers out of an ordinary user's PATH.
_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])


def find(name):
    return shutil.which(name, path=_PATH)


def missing(reason):
    """Skip, except under .ci/run, which installs everything and so must skip nothing."""
    (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(reason)


def require(name):
    """The program's path."""
    return find(name) or missing(f"needs the program {name}, which .ci/run installs")
