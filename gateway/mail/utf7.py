"""Modified UTF-7 (RFC 3501 §5.1.3), in which IMAP and Maildir++ spell folder names. Python's utf-7 is another."""

import base64
import re


def encode(name: str) -> str:
    def shifted(run: re.Match[str]) -> str:
        return f"&{base64.b64encode(run[0].encode('utf-16-be'), b'+,').decode().rstrip('=')}-"

    return re.sub(r"[^ -~]+", shifted, name.replace("&", "&-"))


def decode(text: str) -> str:
    """Raises ValueError for a run that is no UTF-16. An & that begins no run stays as it is."""
    return re.sub(
        r"&([A-Za-z0-9+,]*)-", lambda run: base64.b64decode(run[1] + "==", b"+,").decode("utf-16-be") or "&", text
    )
