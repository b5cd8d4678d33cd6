import re
from pathlib import Path

import pytest

from gateway.errors import Invalid
from gateway.home import Home
from gateway.settings import Settings


def load(folder, config, flags=None):
    (folder / "config.toml").write_bytes(config.encode() if isinstance(config, str) else config)
    return Home(folder, flags).settings


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_MAIL_SERVER_SMTP_PORT", "2")
    monkeypatch.setenv("AGENT_MAIL_SERVER_IMAP_PORT", "2")
    monkeypatch.setenv("AGENT_MAIL_SERVER_TRUSTED_NETWORKS", "192.0.2.0/24, 198.51.100.0/24")
    server = load(tmp_path, "[server]\nsmtp_port=1\nimap_port=1\nhttp_port=1", {"server.smtp_port": 3}).server
    assert (server.smtp_port, server.imap_port, server.http_port, server.smtps_port) == (3, 2, 1, 2465)
    assert server.trusted_networks == ("192.0.2.0/24", "198.51.100.0/24")


def test_a_file_as_windows_saves_it(tmp_path):
    settings = load(tmp_path, '\ufeff[Relay]\r\nOutbound = "Replies"\r\n[server]\r\nsmtp_port = "25"\r\n')
    assert (settings.relay.outbound, settings.server.smtp_port) == ("replies", 25)


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ("[server]\nsmpt_port = 1", "Unknown setting server.smpt_port .* Did you mean server.smtp_port?"),
        ("check_mx = false", "Did you mean relay.check_mx?"),
        ("[server]\nsmtp_port = 70000", "Use a port from 1 to 65535"),
        ("[limits]\nrecipients = -1", "Use a whole number"),
        ("[limits]\nrecipients = true", "Use a whole number"),
        ("[relay]\noutbound = 'all'", "Use one of contacts, replies, anyone"),
        ("[relay]\ncheck_mx = 'maybe'", "Use true or false"),
        ("[server", "config.toml: .*It must be TOML"),
        ("[server]".encode("utf-16"), "saved as UTF-8"),
    ],
)
def test_a_wrong_setting_names_the_cure(tmp_path, config, error):
    with pytest.raises(Invalid, match=error):
        load(tmp_path, config)


def test_a_misspelt_variable_names_the_right_one(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_MAIL_RELAY_CHECKMX", "0")
    with pytest.raises(Invalid, match="Did you mean AGENT_MAIL_RELAY_CHECK_MX"):
        Home(tmp_path)


def test_the_home_follows_agent_mail_db(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_MAIL_DB", str(tmp_path / "mail.db"))
    assert Home().root == str(tmp_path / "mail.db.gateway")
    monkeypatch.setenv("AGENT_MAIL_HOME", str(tmp_path / "other"))
    assert Home().root == str(tmp_path / "other")


def test_the_manual_lists_every_setting_and_no_other():
    page = (Path(__file__).parent.parent / "docs" / "settings.md").read_text()
    assert set(re.findall(r"^\| `(\w+\.\w+)`", page, re.MULTILINE)) == set(Settings().defaults())
