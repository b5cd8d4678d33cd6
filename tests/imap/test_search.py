import pytest

from gateway.store import indexer
from tests.imap.client import literal, note


def test_mail_is_found_whether_or_not_it_is_indexed_yet(shared, client):
    batch = [note(), note(body="An INVOICE"), note(body="Счёт за résumé"), note(body="a" * 40_000 + "voic")] * 5
    client.append(*batch)
    with shared.db() as db:
        indexer.catch_up(db)
    client.append(*batch)
    assert client.search("BODY voic") == list(range(2, 41, 2))
    assert client.search(f"BODY {literal('ЧЁТ')}") == client.search(f"BODY {literal('RÉSU')}") == list(range(3, 41, 4))
    assert client.search("BODY resume") == []
    assert client.search(f"CHARSET KOI8-R BODY {literal('счёт'.encode('koi8-r'))} 1:4") == [3]


def test_html_is_searched_as_it_is_read(client):
    client.append(note(body="<b>gr</b>&uuml;n", header="Content-Type: text/html\r\n"))
    assert client.search(f"BODY {literal('grün')}") == [1]


def test_an_unknown_charset_is_named_as_the_cause(client):
    assert client.refusal("SEARCH CHARSET nonesuch ALL") == client.refusal("SORT (DATE) hex ALL") == "NO [BADCHARSET"


def test_a_long_chain_of_ors_is_no_deep_search(three):
    assert three("SELECT INBOX").search("OR SUBJECT none " * 500 + "SUBJECT two") == [2]


@pytest.mark.parametrize(
    ("options", "answer", "saved"),
    [
        ("SAVE", None, ["2", "3"]),
        ("SAVE MAX", "MAX 3", ["3"]),
        ("SAVE MIN COUNT", "MIN 2 COUNT 2", ["2", "3"]),
        ("ALL", "ALL 2:3", []),
    ],
)
def test_result_options(three, options, answer, saved):
    client = three("SELECT INBOX")
    assert [line.partition(") ")[2] for line in client.ok(f"SEARCH RETURN ({options}) SUBJECT t")] == [answer] * bool(
        answer
    )
    assert [found["UID"] for found in client.fetch("$ UID")] == saved


def test_a_saved_result_follows_expunges(three):
    client = three("SELECT INBOX", "SEARCH RETURN (SAVE) 1,3", r"STORE 1 FLAGS (\Deleted)", "EXPUNGE")
    assert client.search("$") == client.search("UID $") == [2]
    client.refusal("SEARCH RETURN (SAVE) CHARSET nonesuch ALL")
    assert client.search("$") == []


def test_a_thread_may_be_of_any_depth(client):
    client.append(*(note(header=f"Message-ID: <{n}@x>\r\nIn-Reply-To: <{n - 1}@x>\r\n") for n in range(1, 1501)))
    assert client.ok("THREAD REFERENCES UTF-8 ALL") == [f"* THREAD ({' '.join(map(str, range(1, 1501)))})"]
