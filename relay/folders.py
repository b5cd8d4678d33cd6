"""Finds the spam and Sent folders: by their flags (RFC 6154), and by name where the server gives none."""

import re
from collections.abc import Sequence
from typing import Literal

from relay.imapwire import Folder

# In order of preference: Microsoft 365's own names come before those that a mail program may have added.
_NAMES = {
    "junk": (
        "junk email|junk e-mail|junk-e-mail|courrier indésirable|correo no deseado|posta indesiderata|lixo eletrônico|"
        "ongewenste e-mail|skräppost|wiadomości-śmieci|нежелательная почта|迷惑メール|垃圾邮件|정크 메일|"
        "junk|spam|bulk mail|bulk"
    ),
    "sent": (
        "sent items|gesendete elemente|éléments envoyés|elementos enviados|posta inviata|itens enviados|"
        "verzonden items|skickat|elementy wysłane|отправленные|送信済みアイテム|已发送邮件|보낸 편지함|"
        "sent mail|sent|sent messages|gesendet"
    ),
}
_PARENTS = ("", "inbox", "[gmail]", "[google mail]")


def find(folders: Sequence[Folder], use: Literal["junk", "sent"]) -> str | None:
    usable = [folder for folder in folders if not folder.flags & {"\\noselect", "\\nonexistent"}]
    if flagged := [folder.name for folder in usable if f"\\{use}" in folder.flags]:
        return flagged[0]
    by_name = {}
    for folder in usable:
        parent, _, leaf = folder.name.rpartition(folder.delimiter or "/")
        if parent.lower() in _PARENTS:
            by_name[_decoded(leaf).lower()] = folder.name
    return next((by_name[name] for name in _NAMES[use].split("|") if name in by_name), None)


def _decoded(name: str) -> str:
    """Modified UTF-7 (RFC 3501 §5.1.3) is UTF-7 with & for + and a comma for the slash."""
    return re.sub(r"&([\w+,]+)-", lambda run: f"+{run[1].replace(',', '/')}-".encode().decode("utf-7", "replace"), name)
