"""The traps that the relay never springs are there all the same, as the standard library's clients find."""

import imaplib
import smtplib
from contextlib import ExitStack

import pytest

from tests.doubles.clients import imap, smtp
from tests.doubles.gmail import Gmail
from tests.doubles.outlook import Outlook


def test_gmail_searches_whole_words_and_marks_what_is_read_without_peek(tmp_path):
    with Gmail(tmp_path) as gmail, imap(gmail) as client:
        stored = gmail.file("inbox", f"To: {gmail.tagged('bob')}\r\n\r\n".encode())
        client.select()
        assert client.uid("SEARCH", "TO", "first.last+")[1] == [b""]
        assert client.uid("SEARCH", "TO", gmail.tagged("bob"))[1] == client.uid("SEARCH", "UID", "99:*")[1] == [b"1"]
        client.uid("FETCH", "1", "(BODY[])")
        assert (stored.flags, stored.body_fetches) == ({"\\Seen"}, 1)


def test_gmail_refuses_a_sixteenth_connection(tmp_path):
    with Gmail(tmp_path) as gmail, ExitStack() as stack:
        for _ in range(15):
            stack.enter_context(imap(gmail))
        with pytest.raises(imaplib.IMAP4.error, match="Too many simultaneous"):
            imap(gmail)


@pytest.mark.parametrize("rewrites", [True, False])
def test_gmail_rewrites_from(tmp_path, rewrites):
    with Gmail(tmp_path) as gmail, smtp(gmail) as client:
        gmail.rewrites_plus_from = rewrites
        for author in ("x@example.org", gmail.tagged("bob")):
            client.sendmail(gmail.address, ["a@example.org"], f"From: {author}\r\n\r\n")
        assert [sent["From"] == gmail.address for sent in gmail.outgoing] == [True, rewrites]
        assert gmail.outgoing[0]["X-Google-Original-From"] == "x@example.org"


def test_outlook_refuses_a_charset_and_another_from(tmp_path):
    with Outlook(tmp_path) as outlook, imap(outlook) as reading, smtp(outlook) as sending:
        reading.select()
        assert b"BADCHARSET" in reading.uid("SEARCH", "CHARSET", "utf-8", "ALL")[1][0]
        for author in ("x@example.org", outlook.tagged("bob")):
            with pytest.raises(smtplib.SMTPDataError, match=r"5\.2\.252"):
                sending.sendmail(outlook.address, ["a@example.org"], f"From: {author}\r\n\r\n")
