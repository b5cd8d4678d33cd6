"""The README's examples run as written, and the manual's links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.served import TIMEOUT

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def example(page, language):
    return re.search(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)[1]


def run(command, site):
    env = site.env | {"PATH": f"{Path(sys.executable).parent}:{site.env['PATH']}"}
    done = subprocess.run(command, env=env, cwd=site.home.parent, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_readmes_commands(site):
    printed = run(["sh", "-ec", example("README.md", "sh")], site.start())
    assert '"body": "By noon, please."' in printed
    assert '"type": "message.received"' in printed


def test_the_readmes_program(site):
    assert run([sys.executable, "-c", example("README.md", "python") + "print('checked')"], site) == "checked\n"


def test_the_pytest_example(site):
    (site.home.parent / "test_example.py").write_text(example("docs/embedding.md", "python"))
    assert "1 passed" in run([sys.executable, "-m", "pytest", "-q", "test_example.py"], site)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor
