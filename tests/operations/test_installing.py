import plistlib
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import httpx

from gateway import __version__
from tests.support import programs
from tests.support.served import Site

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    sources = [path for package in ("gateway", "relay") for path in (CHECKOUT / package).rglob("*") if path.is_file()]
    wanted = {path.relative_to(CHECKOUT).as_posix() for path in sources if "__pycache__" not in path.parts}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == wanted

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("env", symlinks=True)
    python = tmp_path / "env/bin/python"
    install = ["install", "--quiet", "--no-index", "--no-deps", "--no-compile", wheel]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    # It borrows this environment's libraries, so that nothing is downloaded. The checkout does not come with them.
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in subprocess.check_output([python, "-c", "import relay; print(relay)"], text=True)
    assert __version__ in subprocess.check_output([python, "-m", "gateway", "--version"], text=True)

    site = Site(tmp_path / "home", [tmp_path / "env/bin/agent-mail"])
    try:
        site.ok("account", "add", "alice")
        site.ok("read", "a:bob")
        site.start().send("alice", "a.bob@localhost", "From a wheel")
        assert [message["subject"] for message in site.ok("read", "a:bob")["messages"]] == ["From a wheel"]
        assert (
            "text/html" in httpx.get(f"{site.url}/mail", trust_env=False, follow_redirects=True).headers["content-type"]
        )
        assert len(site.ok("install", "claude", "--project")["skills"]) == len(
            list(CHECKOUT.glob("gateway/**/SKILL.md"))
        )
    finally:
        site.stop()
    assert "Traceback" not in site.log


def test_the_service_examples_are_well_formed(tmp_path):
    examples = CHECKOUT / "docs/examples"
    assert plistlib.loads((examples / "local.agent-mail.plist").read_bytes())["ProgramArguments"][1:] == ["serve"]
    units = [tmp_path / unit.name for unit in examples.glob("agent-mail*")]
    for unit in units:
        unit.write_text((examples / unit.name).read_text().replace("%h/.local/bin", sysconfig.get_path("scripts")))
    done = subprocess.run([programs.require("systemd-analyze"), "verify", *units], capture_output=True, text=True)
    assert done.returncode == 0 and "agent-mail" not in done.stderr, done.stderr
