"""Where real clients broke against other servers. Each test names the client."""

import base64

import pytest

from tests.imap.client import literal, note

PICTURE = (
    "Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\nContent-Type: text/plain\r\n\r\nSee.\r\n--b\r\n"
    "Content-Type: image/png\r\nContent-Disposition: attachment; filename=a.png\r\n\r\nPNG\r\n--b--\r\n"
)


def test_ios_sends_a_command_in_one_write_with_done(client):
    client.idle()
    client.send("DONE\r\nb NOOP\r\n")
    assert [client.response()[:7], client.response()[:4]] == ["idle OK", "b OK"]


def test_apple_mail_expunges_an_empty_mailbox(client):
    assert client.ok("EXPUNGE") == []


def test_fetchmail_hears_its_own_expunge(three):
    client = three("SELECT INBOX", r"STORE 1 +FLAGS (\Seen \Deleted)")
    assert client.ok("EXPUNGE") == ["* 1 EXPUNGE"]


def test_getmail_hears_no_expunge_inside_a_fetch(three):
    client = three("SELECT INBOX")
    three("SELECT INBOX", r"STORE 2 +FLAGS (\Deleted)", "EXPUNGE")
    assert [line.split(" RFC")[0] for line in client.ok("FETCH 1:3 (UID RFC822.SIZE)")] == [
        "* 1 FETCH (UID 1",
        "* 3 FETCH (UID 3",
    ]
    assert client.reply.startswith("OK [EXPUNGEISSUED]")
    assert client.ok("NOOP") == ["* 2 EXPUNGE"]


def test_k9_gives_sequence_numbers_in_a_uid_search(three):
    client = three("SELECT INBOX", r"STORE 1 +FLAGS (\Deleted)", "EXPUNGE", r"STORE 2 +FLAGS (\Deleted)")
    assert client.ok("UID SEARCH 1:* NOT DELETED") == client.ok("UID SEARCH 1 NOT DELETED") == ["* SEARCH 2"]


def test_a_uid_search_in_an_empty_mailbox(client):
    assert client.ok("uid search uid 1") == ["* SEARCH"]


def test_curl_finds_mail_with_no_flags_unseen(three):
    assert three("SELECT INBOX", r"STORE 2 FLAGS (\Seen)").search("UNSEEN") == [1, 3]


def test_squirrelmail_gets_sequence_numbers_for_uids(three):
    assert three("SELECT INBOX", r"STORE 1 FLAGS (\Deleted)", "EXPUNGE").search("UID 1:*") == [1, 2]


def test_a_rust_parser_takes_no_space_after_an_empty_search(client):
    assert client.ok("SEARCH ALL") == ["* SEARCH"]


def test_apple_mail_fetches_one_item_without_parentheses(three):
    assert three("EXAMINE INBOX").fetch("1 BODY[HEADER]") == [{"BODY[HEADER]": note("one")[:-5].encode()}]


def test_part_of_a_header(three):
    assert three("EXAMINE INBOX").ok("FETCH 1 (BODY[HEADER]<0.30>)") == [
        f"* 1 FETCH (BODY[HEADER]<0> {{30}}\r\n{note()[:30]})"
    ]


def test_jakarta_mail_gets_copyuid_before_the_expunges(three):
    first, *rest = three("CREATE INBOX.target-folder", "SELECT INBOX").ok("MOVE 1:3 INBOX.target-folder")
    assert first.startswith("* OK [COPYUID ")
    assert " 1:3 1:3]" in first
    assert rest == ["* 3 EXPUNGE", "* 2 EXPUNGE", "* 1 EXPUNGE"]


def test_the_gmail_app_gets_every_extension_field(client):
    client.append(PICTURE)
    assert client.ok("UID FETCH 1 (BODYSTRUCTURE)") == [
        '* 1 FETCH (UID 1 BODYSTRUCTURE (("text" "plain" ("charset" "us-ascii") NIL NIL "7bit" 4 0 NIL NIL NIL NIL)'
        '("image" "png" NIL NIL NIL "7bit" 3 NIL ("attachment" ("filename" "a.png")) NIL NIL)'
        ' "mixed" ("boundary" "b") NIL NIL NIL))'
    ]


def test_macos_mail_gets_special_uses_unasked(client):
    listed = client.ok('LIST "" "*"')
    assert all(rf'* LIST (\HasNoChildren \{use}) "/" "{use}"' in listed for use in ("Sent", "Drafts", "Trash"))


@pytest.mark.parametrize("folder", ['"You &- me"', '"L&APg-bende"'])
def test_imapsync_uses_one_name_in_every_command(three, folder):
    client = three(f"CREATE {folder}", f"SUBSCRIBE {folder}", "SELECT INBOX", f"COPY 1 {folder}")
    client.append(note(), to=folder)
    assert client.ok(f"STATUS {folder} (MESSAGES)") == [f"* STATUS {folder} (MESSAGES 2)"]
    assert client.ok(f'LSUB "" {folder}') == [f'* LSUB () "/" {folder}']
    assert "* 2 EXISTS" in client.ok(f"SELECT {folder}")
    client.ok(f"DELETE {folder}")


@pytest.mark.parametrize("item", ["BODY", "BINARY"])
@pytest.mark.parametrize(("charset", "body"), [("iso-8859-1", b"caf\xe9"), ("windows-1251", b"\xe4\xe0")])
def test_thunderbird_gets_text_in_its_own_charset(client, item, charset, body):
    client.append(
        f"Content-Type: text/plain; charset={charset}\r\nContent-Transfer-Encoding: 8bit\r\n\r\n".encode() + body
    )
    assert client.fetch(f"1 {item}[1]")[0][f"{item}[1]"] == body


def test_imap_next_gets_an_8_bit_name_as_a_literal(client):
    client.append('From: "Bàd" <from@localhost>\r\n\r\n')
    assert '(({4}\r\nB\xc3\xa0d NIL "from" "localhost"))' in client.ok("FETCH 1 ENVELOPE")[0]


def test_himalaya_gets_a_plus_and_a_space(shared, name, connect):
    client = connect(account=None)
    client.send("a AUTHENTICATE PLAIN\r\n")
    assert client.response() == "+ "
    client.send(base64.b64encode(f"\0{name}\0{shared.password(name)}".encode()) + b"\r\n")
    assert client.response().startswith("a OK")


def test_thunderbird_wraps_an_append_in_utf8(connect):
    client = connect("ENABLE UTF8=ACCEPT", 'CREATE "Sent Mail"', 'SELECT "Sent Mail"')
    client.ok(rf'APPEND "Sent Mail" (\Seen) UTF8 (~{literal(note("Grüße"))})')
    assert client.fetch("1 BODY[]") == [{"BODY[]": note("Grüße").encode()}]


def test_outlook_is_asked_for_its_username_in_its_own_words(shared):
    with shared.smtp() as smtp:
        assert smtp.docmd("AUTH LOGIN") == (334, b"VXNlcm5hbWU6")
        smtp.docmd("*")


def test_office_365_gives_an_empty_auth_parameter(shared):
    with shared.smtp() as smtp:
        assert smtp.docmd("MAIL FROM:<a@example.com> SIZE=1459 AUTH=<>")[0] == 250


def test_a_bulk_senders_long_line_comes_back_whole(shared, name, client):
    with shared.smtp() as smtp:
        smtp.sendmail("ann@example.com", f"{name}@localhost", note(body="x" * 2500))
    assert client.fetch("UID FETCH 1 BODY.PEEK[TEXT]")[0]["BODY[TEXT]"] == b"x" * 2500 + b"\r\n"


def test_outlook_gets_the_tag_quoted(three):
    client = three("SELECT INBOX")
    client.send("a1 SEARCH RETURN (COUNT) ALL\r\n")
    assert client.until("a1") == ['* ESEARCH (TAG "a1") COUNT 3']


def test_ios_asks_for_changes_since_zero(three):
    assert len(three("SELECT INBOX").fetch("UID FETCH 1:* (FLAGS) (CHANGEDSINCE 0)")) == 3
