import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.mail import quotes

OUTLOOK = "From: Bob <bob@example.com>\nSent: Monday, 4 January 2027 10:00\nTo: Alice\nSubject: Plan\n\nOld"


@pytest.mark.parametrize(
    "history",
    [
        "On Mon, 4 Jan 2027 at 10:00, Bob <bob@example.com> wrote:\n> Old\n>\n>> Older",
        "On Mon, 4 Jan 2027 at 10:00, Bob Example <\nbob@example.com> wrote:\n\n> Old",
        "> On 4 Jan 2027, at 10:00, Bob wrote:\n>\n> Old",
        "Am 04.01.27 um 10:00 schrieb Bob:\n> Alt",
        "Le lun. 4 janv. 2027, Bob a écrit :\n> Vieux",
        "-----Original Message-----\n" + OUTLOOK,
        "________________________________\n" + OUTLOOK,
        OUTLOOK,
    ],
)
def test_history_is_set_apart(history):
    assert quotes.split(f"Yes.\n\nAlice\n\n{history}\n") == ("Yes.\n\nAlice", history)


def test_a_signature_under_the_history_stays():
    assert quotes.split("Yes.\nBob wrote:\n> Old\n\n-- \nAlice\n") == ("Yes.\n\n-- \nAlice", "Bob wrote:\n> Old")


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("Bob wrote:\n> One?\nYes.\n> Two?\nNo.\n", "Re: x"),
        ("Hi\nBob wrote:\n> One?\nYes.\n> Two?\n", "Re: x"),
        ("Bob wrote:\n> Only a quotation\n", "Re: x"),
        ("The build says:\n> error 5\n", "Help"),
        ("Look\n\n" + OUTLOOK, "FW: Plan"),
        ("Look\n\n---------- Forwarded message ---------\n" + OUTLOOK, "Plan"),
        ("From: the top\nwe go down\n", "Plan"),
    ],
)
def test_what_may_be_meant_stays_whole(text, subject):
    assert quotes.split(text, subject) == (text, "")


@given(st.lists(st.sampled_from(["", "-- ", ">", "> a", "b", "On 1 x", "Bob wrote:", "___", *OUTLOOK.split("\n")])))
def test_no_word_is_lost(lines):
    text = "\n".join(lines)
    assert sorted(" ".join(quotes.split(text)).split()) == sorted(text.split())


def test_html_loses_its_history_only_if_it_ends_there():
    history = '<div class="gmail_quote">On Monday, Bob wrote:<br><blockquote>Old</blockquote></div>'
    assert quotes.fresh_html(f"<div>Yes.</div>{history}") == "<div>Yes.</div>"
    assert quotes.fresh_html(answered := f"<div>Hi.</div>{history}<div>No.</div>") == answered
