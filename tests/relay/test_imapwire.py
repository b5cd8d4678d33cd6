import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay import folders, imapwire


def frame(data, step=1 << 20, limit=1 << 16):
    framer = imapwire.Framer()
    framer.literal_limit = limit
    return [response for start in range(0, len(data), step) for response in framer.feed(data[start : start + step])]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from([b"\r\n", b"{3}", b"(", b"A1 OK", b" UID 9", b"\xff"])).map(b"".join)),
    st.integers(1, 400),
    st.integers(1, 30),
    st.booleans(),
)
def test_any_bodies_in_any_pieces(bodies, step, limit, uid_last):
    shape = (
        b"* 1 FETCH (BODY[] %(body)s UID %(uid)d)\r\n" if uid_last else b"* 1 FETCH (UID %(uid)d BODY[] %(body)s)\r\n"
    )
    data = b"".join(
        shape % {b"uid": uid, b"body": b"{%d}\r\n%s" % (len(body), body)} for uid, body in enumerate(bodies, 1)
    )
    responses = frame(data + b"A1 OK done {2}\r\n", step, limit)
    found = {uid: response.literal for uid, response in imapwire.sections(responses).items()}
    assert found == {uid: body[:limit] for uid, body in enumerate(bodies, 1)}
    assert responses[-1].text == b"A1 OK done {2}"


def test_a_change_of_flags_is_not_a_section():
    responses = frame(
        b'* 1 FETCH (UID 4 FLAGS (\\Seen))\r\n* 2 FETCH (UID 5 BODY[3] NIL)\r\n* 3 FETCH (BODY[] "a" UID 6)\r\n'
    )
    assert {uid: found.literal for uid, found in imapwire.sections(responses).items()} == {5: b"", 6: b"a"}


@pytest.mark.parametrize("date", [b" 2-Jan-1970 01:00:00 +0100", b"01-JAN-1970 15:30:00 -0830"])
def test_arrival_times_are_in_the_servers_zone(date):
    assert frame(b'* 1 FETCH (INTERNALDATE "%s")\r\n' % date)[0].arrived == 86400


def test_uid_set():
    assert imapwire.uid_set([1, 2, 3, 7, 9, 10]) == "1:3,7,9:10"


@pytest.mark.parametrize(
    ("listing", "junk"),
    [
        (b'* LIST () "/" Junk\r\n* LIST (\\Junk) "/" "[Gmail]/&BCEEPwQwBDw-"\r\n', "[Gmail]/&BCEEPwQwBDw-"),
        (b'* LIST () "/" Spam\r\n* LIST () "/" "Junk Email"\r\n', "Junk Email"),
        (b'* LIST () "/" {24}\r\nCourrier ind&AOk-sirable\r\n', "Courrier ind&AOk-sirable"),
        (b'* LIST () "." INBOX.Spam\r\n', "INBOX.Spam"),
        (b'* LIST () "/" Recipes/Spam\r\n* LIST (\\Noselect) NIL Junk\r\n', None),
    ],
)
def test_folders_are_found_by_flag_then_by_name(listing, junk):
    assert folders.find(imapwire.folders(frame(listing)), "junk") == junk
