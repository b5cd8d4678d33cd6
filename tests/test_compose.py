"""The compose stack, as far as it can be checked with no Docker engine."""

import json
import re
import shlex
import smtplib
import ssl
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.peers import free_ports
from tests.support.served import TIMEOUT, mail

ROOT = Path(__file__).parent.parent
DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.fixture(scope="module")
def stack():
    command = [programs.require("docker-compose"), "--profile", "*", "config", "--format", "json"]
    return json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)


def test_the_stack_is_private(stack):
    gateway = stack["services"]["gateway"]
    assert [name for name, service in stack["services"].items() if "profiles" not in service] == ["gateway"]
    assert {port["host_ip"] for service in stack["services"].values() for port in service["ports"]} == {"127.0.0.1"}
    assert gateway["user"] == "1000:1000"
    assert re.search(r"^USER gateway$", DOCKERFILE, re.MULTILINE)
    [network] = stack["networks"]["default"]["ipam"]["config"]
    assert gateway["environment"]["AGENT_MAIL_SERVER_TRUSTED_NETWORKS"] == network["subnet"]
    assert {volume["target"]: volume["type"] for volume in gateway["volumes"]} == {"/data": "volume", "/certs": "bind"}


def test_no_key_enters_git_or_the_image():
    ignored = subprocess.run(
        [programs.require("git"), "check-ignore", "certs/ca.key", "certs/README.md"], cwd=ROOT, capture_output=True
    )
    assert ignored.stdout == b"certs/ca.key\n"
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    copied = {source for line in re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.MULTILINE) for source in line.split()}
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert "certs" not in copied


def test_the_images_own_command_and_health_check(stack, site, tmp_path):
    check, command = (json.loads(line) for line in re.findall(r"^ *CMD (.*)$", DOCKERFILE, re.MULTILINE))
    image = dict(pair.split("=") for pair in shlex.split(re.search(r"^ENV (.*)$", DOCKERFILE, re.MULTILINE)[1]))
    ports = dict(zip(("SMTP", "SMTPS", "IMAP", "IMAPS", "HTTP"), map(str, free_ports(5)), strict=True))
    # As in the container, but on loopback and free ports, with the two mounts in a temporary folder.
    env = site.env | image | stack["services"]["gateway"]["environment"]
    env |= {f"AGENT_MAIL_SERVER_{door}_PORT": port for door, port in ports.items()}
    env |= {"AGENT_MAIL_HOME": str(site.home), "AGENT_MAIL_TLS_DIRECTORY": str(tmp_path / "certs")}
    env |= {"AGENT_MAIL_SERVER_HOST": "127.0.0.1", "PATH": str(Path(sys.executable).parent)}
    site.add("bob")

    def healthy():
        return subprocess.run(check, env=env, capture_output=True, timeout=TIMEOUT).returncode == 0

    assert not healthy()
    site.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert json.loads(site.process.stdout.readline())["ready"]
    assert healthy()
    with smtplib.SMTP("127.0.0.1", int(ports["SMTP"])) as client:
        client._host = "gateway"  # The name that the other containers use, and so check the certificate for.
        client.starttls(context=ssl.create_default_context(cafile=tmp_path / "certs" / "ca.pem"))
        client.send_message(mail("app@example.org", "bob@localhost"))
    assert [event["trust"] for event in site.events()] == ["anonymous"]
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "certs").iterdir()}
    assert modes == {"ca.pem": 0o644, "server.pem": 0o644, "ca.key": 0o600, "server.key": 0o600}
    assert site.stop() == 0
