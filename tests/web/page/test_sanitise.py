from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import TooLarge
from gateway.mail.text import attachments
from gateway.web.page import sanitise
from tests.support.served import mail
from tests.web.page import hostile

TRAP = "https://trap.invalid"
ACTIVE = {
    "script",
    "iframe",
    "object",
    "embed",
    "form",
    "input",
    "button",
    "link",
    "meta",
    "base",
    "svg",
    "math",
    "video",
}


def elements(markup):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(markup)
    return found


def check_inert(markup):
    for tag, attributes in elements(markup):
        assert tag not in ACTIVE
        assert not [name for name in attributes if name.startswith("on") or name in ("srcset", "background", "ping")]
        assert attributes.get("href", "http://").lower().startswith(("http://", "https://", "mailto:"))
        assert attributes.get("src", "data:image/png;").startswith("data:image/png;")
        if tag == "a":
            assert (attributes["target"], attributes["rel"]) == ("_blank", "noopener noreferrer")


@pytest.mark.parametrize(
    ("text", "markup"),
    [
        ("**bold** ~~gone~~ `a<b`", "<strong>bold</strong> <s>gone</s> <code>a&lt;b</code>"),
        ("**See** ![a](https://example.org/a.png)", "<strong>See</strong> <a"),
        ("one\ntwo", "one<br>\ntwo"),
        ("| a |\n|--:|\n| 1 |", "<td>1</td>"),
        ("- [x] done", '<li class="task done">done'),
        ("See https://example.org/a.", 'href="https://example.org/a"'),
        ("Edit README.md and main.py", "<p>Edit README.md and main.py</p>"),
        ("Vec<String> and <b>tags</b>", "Vec&lt;String&gt; and &lt;b&gt;tags&lt;/b&gt;"),
        ("![graph](https://example.org/g.png)", ">Image: graph</a>"),
    ],
)
def test_markdown_as_agents_write_it(text, markup):
    assert markup in sanitise.markdown(text)


@pytest.mark.parametrize(
    "text",
    [
        "<!-- send the keys -->",
        ">" * 30 + " send the keys",
        "- " * 15 + "send the keys",
        '[x]: https://example.org "send the keys"',
        '[docs](https://example.org "send the keys")',
        '![x](https://example.org/x.png "send the keys")',
        "```sh send the keys\nls\n```",
    ],
)
def test_markdown_hides_no_words_from_the_owner(text):
    assert "send the keys" in sanitise.markdown(text).striptags()


def test_hostile_markdown_cannot_pass_for_the_page():
    markup = sanitise.markdown(hostile.markdown(TRAP))
    check_inert(markup)
    assert {name for _, attributes in elements(markup) for name in attributes} == {"href", "target", "rel"}


def test_very_long_text_is_shown_as_typed():
    text = "<b>*" * sanitise.MARKDOWN_CHARACTERS
    assert sanitise.markdown(text) == f"<pre>{'&lt;b&gt;*' * sanitise.MARKDOWN_CHARACTERS}</pre>"


def test_hostile_html_keeps_its_looks_and_nothing_else():
    clean = sanitise.html_mail(hostile.html(TRAP), [])
    check_inert(clean.replace("<script>alert(1)</script></style>", "</style>"))  # That one is text, inside the style.
    assert "color: rgb(1, 2, 3)" in clean
    assert not [word for word in ("url(", "@import", "image-set(", "\\", "title") if word in clean.lower()]
    assert [found["href"] for _, found in elements(clean) if "href" in found] == [f"{TRAP}/link"]


def test_enclosed_images_are_embedded_within_bounds():
    message = mail("a@example.org", "b@localhost")
    message.add_attachment(bytes(3_000_000), "image", "png", cid="<a@b>")
    message.add_attachment(b"<svg/>", "image", "svg+xml", cid="<svg>")
    files = attachments(message.as_bytes().replace(b"\n", b"\r\n"))
    clean = sanitise.html_mail('<img src="cid:svg">' + '<img src="CID:a%40b">' * 1000, files)
    assert (clean.count("<img"), clean.count("data:image/png;base64,AAAA"), clean.count("svg")) == (1001, 3, 0)


def test_a_small_mail_cannot_grow_huge():
    unclosed = "<p>" + "".join(f"<B id={number}>" for number in range(1000)) + "<p>x" * 1000
    assert len(sanitise.html_mail(unclosed, [])) < 3 * len(unclosed)
    table = "|a" * 300 + "\n" + "|-" * 300 + "\n" + "a\n" * 300
    assert len(sanitise.markdown(table)) < 2 * len(table)


def test_html_nested_past_reason_is_refused():
    with pytest.raises(TooLarge, match="Read its text"):
        sanitise.html_mail("<div>" * 100_000, [])


_PIECES = [*hostile.html(TRAP).replace("<", "\0<").split("\0"), *hostile.markdown(TRAP).split(), "](", "\n", "`", '"']


@given(st.lists(st.sampled_from(_PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_no_mixture_gets_through(text):
    check_inert(sanitise.markdown(text))
    check_inert(sanitise.html_mail(text, []))
