import re

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.smtp.data import DataReader

PIECES = st.lists(
    st.sampled_from([b"\r\n", b"\r", b"\n", b".", b"..", b"a", b"text", b"\r\n.\r\n", b"\n.\n"]), max_size=20
)
CUTS = st.lists(st.integers(1, 9), min_size=1)


def read(stream, cuts, limit=10_000):
    """The message and the bytes left over, with the stream fed in blocks of the given sizes."""
    reader, position = DataReader(limit), 0
    for cut in (*cuts, len(stream)):
        rest = reader.feed(stream[position : position + cut])
        position += cut
        if rest is not None:
            return reader.message(), rest + stream[position:]
    raise AssertionError("the end was not found")


@settings(max_examples=500)
@given(PIECES, CUTS)
def test_what_smtplib_stuffs_comes_out_whole_however_it_is_cut(pieces, cuts):
    message = b"".join(pieces) + b"\r\n"
    stream = re.sub(rb"(?m)^\.", b"..", message) + b".\r\nQUIT\r\n"
    assert read(stream, cuts) == (message, b"QUIT\r\n")


@settings(max_examples=500)
@given(PIECES, CUTS)
def test_any_stream_ends_at_its_first_crlf_dot_crlf(pieces, cuts):
    stream = b"".join(pieces) + b"\r\n.\r\n"
    end = (b"\r\n" + stream).index(b"\r\n.\r\n") + 3
    assert read(stream, cuts) == (read(stream, [])[0], stream[end:])


def test_an_empty_message():
    assert read(b".\r\nNOOP\r\n", [1]) == (b"", b"NOOP\r\n")


def test_a_dot_that_starts_a_line_is_removed_even_if_not_doubled():
    assert read(b".a\r\n.\r\n", [])[0] == b"a\r\n"


def test_far_too_much_is_read_to_its_end_but_not_kept():
    assert read(b"x" * 100 + b"\r\n.\r\nNOOP\r\n", [7] * 20, limit=10) == (None, b"NOOP\r\n")
