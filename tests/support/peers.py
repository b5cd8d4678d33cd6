"""A private Postfix and Dovecot on loopback: a real provider for the relay, and the yardstick for speed and IMAP.

Any user at localhost, example.com or example.org exists, with the password "pass"; user+tag reaches user. There is
no TLS, and nothing leaves the machine. Both programs need root.
"""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support import programs
from tests.support.served import eventually

PASSWORD = "pass"

_DOVECOT = """
base_dir = {root}/run
state_dir = {root}/run
instance_name = peer-{imap}
log_path = {root}/dovecot.log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
disable_plaintext_auth = no
auth_mechanisms = plain login
auth_username_format = %Ln
recipient_delimiter = +
mail_location = {mail_format}:{root}/mail/%n
mail_max_userip_connections = 2000
default_client_limit = 4000
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid=nobody gid=nogroup home={root}/mail/%n allow_all_users=yes
}}
service imap-login {{
  service_count = 0
  inet_listener imap {{
    port = {imap}
  }}
}}
""" + "".join(
    f"service {service} {{{{\n  unix_listener {service}-postfix {{{{\n    mode = 0666\n  }}}}\n}}}}\n"
    for service in ("auth", "lmtp")
)

_POSTFIX = {
    "compatibility_level": "3.6",
    "myhostname": "peer.localhost",
    "queue_directory": "{root}/queue",
    "data_directory": "{root}/data",
    "maillog_file": "{root}/postfix.log",
    "maillog_file_prefixes": "{root}",
    # Loopback only, with no DNS and no way out.
    "inet_interfaces": "127.0.0.1",
    "inet_protocols": "ipv4",
    "mynetworks": "127.0.0.0/8",
    "smtpd_peername_lookup": "no",
    "smtp_dns_support_level": "disabled",
    "default_transport": "error",
    "relay_transport": "error",
    "mydestination": "",
    "alias_maps": "",
    # Dovecot checks passwords and takes delivery.
    "virtual_mailbox_domains": "localhost example.com example.org",
    "virtual_transport": "lmtp:unix:{root}/run/lmtp-postfix",
    "smtpd_sasl_auth_enable": "yes",
    "smtpd_sasl_type": "dovecot",
    "smtpd_sasl_path": "{root}/run/auth-postfix",
    # At its best for a benchmark.
    "message_size_limit": "52428800",
    "virtual_mailbox_limit": "0",
    "in_flow_delay": "0",
    "lmtp_destination_concurrency_limit": "4",
}

_SERVICES = """\
127.0.0.1:{smtp} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
postlog unix-dgram n - n - 1 postlogd
retry unix - - n - - error
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
"""
_SERVICES += "".join(f"{name} unix - - n - 0 bounce\n" for name in ("bounce", "defer", "trace"))
_SERVICES += "".join(f"{name} unix - - n - - {name}\n" for name in ("proxymap", "error", "lmtp"))


class Peer(NamedTuple):
    smtp: int
    imap: int
    root: Path


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def postfix_dovecot(mail_format="maildir"):
    postfix, dovecot = programs.require("postfix"), programs.require("dovecot")
    if os.geteuid() != 0:
        programs.missing("needs root, to start Postfix and Dovecot")
    with ExitStack() as stack:
        # Not pytest's folder: the daemons drop root, and must still reach theirs.
        root = Path(tempfile.mkdtemp(prefix="peer-"))
        stack.callback(shutil.rmtree, root, ignore_errors=True)
        root.chmod(0o755)
        for folder in ("postfix", "queue", "data", "mail", "run"):
            (root / folder).mkdir()
        shutil.chown(root / "data", "postfix")
        shutil.chown(root / "mail", "nobody", "nogroup")
        peer = Peer(*free_ports(2), root)
        values = {**peer._asdict(), "mail_format": mail_format, "password": PASSWORD}
        (root / "dovecot.conf").write_text(_DOVECOT.format(**values))
        (root / "postfix/main.cf").write_text("".join(f"{k} = {v}\n" for k, v in _POSTFIX.items()).format(**values))
        (root / "postfix/master.cf").write_text(_SERVICES.format(**values))
        for file in (root / "postfix").iterdir():
            os.utime(file, (0, 0))  # Postfix waits for a configuration that was written within the last second.

        log = stack.enter_context((root / "start.log").open("w"))
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        daemon = stack.enter_context(subprocess.Popen([dovecot, "-F", "-c", root / "dovecot.conf"], **streams))
        stack.callback(daemon.terminate)
        stack.callback(subprocess.run, [postfix, "-c", root / "postfix", "stop"], **streams)
        started = subprocess.run([postfix, "-c", root / "postfix", "start"], **streams)
        assert started.returncode == 0, (root / "start.log").read_text()
        eventually(lambda: accepts(peer.smtp) and accepts(peer.imap))
        yield peer
