"""Tells what a reply says from the history that its mailer put under it.

Only a quotation that runs to the end is history. One that is answered between its lines stays, as does forwarded mail:
a reader can ask for what was set apart, but would not know to ask for what was lost.
"""

from __future__ import annotations

import re

_WROTE = (
    r"(?i)\b(?:wrote|writes|schrieb|a écrit|escribió|ha scritto|escreveu|schreef|skrev|napisał|kirjoitti|писал|пишет)"
    r"|写道|寫道|작성|<[^<>\s]+@[^<>\s]+>"
)
_ORIGINAL = r"(?i)-{2,} ?(?:Original Message|Ursprüngliche Nachricht|Message d'origine|Mensaje original) ?-{2,}"
_FROM = r"\*?(?:From|Von|De|Da|Van|Från|Fra|Od) ?:\*? .+"
_DATE = r"\*?(?:Sent|Date|Gesendet|Envoyé|Enviado(?: el)?|Inviato|Verzonden|Skickat|Sendt|Datum) ?:\*? .+"
_SUBJECT = r"\*?(?:Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp|Ämne|Emne) ?:.*"
_FORWARD_SUBJECT = r"(?i)\s*(?:\[[^\]]*\]\s*)?(?:fwd?|wg|tr|rv|enc)\s?:"
_FORWARD_MARK = r"(?i)-{2,} ?Forwarded message ?-{2,}|Begin forwarded message:"
_HTML_HISTORY = (
    r"(?i)<(?:div|blockquote)\b[^<>]{0,500}?"
    r"(?:gmail_quote|moz-cite-prefix|yahoo_quoted|protonmail_quote|divRplyFwdMsg|appendonsend|type=.?cite)"
)
_MAX_MARK = 400  # No mailer's mark is longer, and the patterns then see no long line.
_MAX_FRESH_LINES = 2000  # Nobody types more above a quotation, and a sender could make the search slow.


def split(text: str, subject: str = "") -> tuple[str, str]:
    """What is new, and the quoted history. Without history, or with nothing else, the text comes back whole."""
    if (">" not in text and ":" not in text) or re.match(_FORWARD_SUBJECT, subject):
        return text, ""
    lines = text.split("\n")
    start, end = _marked_quotation(lines)
    start = _unmarked_history(lines, start)
    if start == end or any(
        re.match(_FORWARD_MARK, line[:_MAX_MARK]) for line in lines[: start + 1] if line[:1] in ("-", "B")
    ):
        return text, ""
    fresh = "\n".join(lines[:start]).rstrip()
    if not fresh:
        return text, ""
    signature = "\n".join(lines[end:]).rstrip()
    return f"{fresh}\n\n{signature}" if signature else fresh, "\n".join(lines[start:end]).strip("\n")


def fresh_html(html: str) -> str:
    """The HTML before its quoted history, by the same judgement as `split`. Its tags may be left open."""
    from gateway.mail.htmltext import html_to_text

    if mark := re.search(_HTML_HISTORY, html):
        fresh, quoted = split(html_to_text(html))
        before = html[: mark.start()]
        if quoted and html_to_text(before).split() == fresh.partition("\n\n--\n")[0].split():
            return before
    return html


def _marked_quotation(lines: list[str]) -> tuple[int, int]:
    """The `>` lines at the end, or just above a signature, with the line that says who wrote them."""
    nothing = len(lines), len(lines)
    end = len(lines)
    for index in range(len(lines) - 1, max(len(lines) - 15, 0), -1):
        if lines[index].startswith(">"):
            break
        if lines[index].rstrip() == "--":
            end = index
    start = end
    while start and (lines[start - 1].startswith(">") or not lines[start - 1].strip()):
        start -= 1
    if not start or not any(line.startswith(">") for line in lines[start:end]):
        return nothing
    # Apple Mail quotes the attribution too, and Gmail wraps a long one.
    first = next((line for line in lines[start:end] if line.strip("> ")), "")
    if _is_attribution(lines[start - 1]):
        wrapped = start > 1 and re.match(r"(?:On|Am|Le|El|Il|Em|Op) .*\d", lines[start - 2][:_MAX_MARK])
        return start - 1 - bool(wrapped and not re.match(r"(?:On|Am|Le|El|Il|Em|Op) ", lines[start - 1])), end
    # With no attribution it may be a Markdown quotation or a pasted log, which is part of what is said.
    return (start, end) if _is_attribution(first) else nothing


def _is_attribution(line: str) -> bool:
    line = line.rstrip()
    return len(line) < _MAX_MARK and line.endswith((":", "：")) and bool(re.search(_WROTE, line))


def _unmarked_history(lines: list[str], end: int) -> int:
    """Outlook quotes with no `>`: a block of header lines, and then the old text."""
    for index, line in enumerate(lines[: min(end, _MAX_FRESH_LINES)]):
        if len(line) > _MAX_MARK or not (":" in line[:8] or line.startswith("--")):
            continue
        if re.fullmatch(_ORIGINAL, line.strip()):
            return index
        below = [other[:_MAX_MARK] for other in lines[index + 1 : index + 7]]
        if re.match(_FROM, line) and all(any(re.match(mark, other) for other in below) for mark in (_DATE, _SUBJECT)):
            while index and not lines[index - 1].strip("_- "):
                index -= 1
            return index
    return end
