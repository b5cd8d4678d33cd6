from email.message import EmailMessage
from email.policy import SMTP

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.mail.htmltext import html_to_text
from gateway.mail.text import body_text, content


def alternatives(plain, html):
    message = EmailMessage(SMTP)
    message.set_content(plain)
    message.add_alternative(html, subtype="html")
    return message


def test_bodies_and_attachments_are_told_apart():
    message = alternatives("plain", "<p>rich</p>")
    message.get_payload()[1].add_related(b"PNG", "image", "png", cid="<logo>", disposition="inline")
    message.add_attachment("notes", filename="../../etc/pass\u202ewd")
    message.add_attachment(alternatives("inner", "inner"))
    found = content(message.as_bytes())
    assert (found.text, found.html) == ("plain\n", "<p>rich</p>\n")
    assert [attachment[:5] for attachment in found.attachments] == [
        (1, "attachment-1.png", "image/png", "logo", True),
        (2, "passwd", "text/plain", "", False),
        (3, "attachment-3.eml", "message/rfc822", "", False),
    ]
    assert (found.attachments[0].data(), found.attachments[0].size) == (b"PNG", 3)


def test_an_empty_plain_alternative_gives_way_to_the_html():
    assert body_text(alternatives(" ", "<b>real</b>").as_bytes()) == "real"


def test_a_multipart_whose_boundary_never_comes_is_shown_as_text():
    assert body_text(b"Content-Type: multipart/mixed; boundary=b\r\n\r\nall of it") == "all of it"


def test_flowed_lines_are_joined():
    raw = b"Content-Type: text/plain; format=flowed\r\n\r\none \r\ntwo\r\n> a \r\n> b\r\n>\r\n-- \r\nme\r\n"
    assert body_text(raw) == "one two\n> a b\n>\n-- \nme\n"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<head><title>t</title><style>p>a{}</style></head><p>one\n two</p><p>a &lt; b<br>c", "one two\n\na < b\nc"),
        ("<div>yes</div><blockquote>old<blockquote>older</blockquote></blockquote>", "yes\n\n> old\n>\n>> older"),
        ("<ol><li>a<ul><li>b</ul><li><p>c</p></ol>", "1. a\n  - b\n2. c"),
        ('<a title="a>b" href="https://e.org/?a=1&amp;b">here</a>', "here (https://e.org/?a=1&b)"),
        ('<a href="https://e.org/">e.org</a> <a href="mailto:a@e.org">a@e.org</a>', "e.org a@e.org"),
        ('a<div style="color:red; display: none">x<div>y</div>z</div><!-- c --><span hidden>h</span>b', "ab"),
        ("<pre>\nif x:\n\n    y</pre>after", "if x:\n\n    y\n\nafter"),
        ("<table><tr><th>a</th><th>b</th><tr><td>1<td>2</table>", "a\tb\n1\t2"),
        ("1 < 2 <img alt='a cat'> &#" + "9" * 5000, "1 < 2 [a cat] \ufffd"),
    ],
)
def test_html_to_text(html, text):
    assert html_to_text(html) == text


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["<", ">", "</", "a", "li", "ol", "pre", "blockquote", " href=", '"', "&#", "<!--"])))
def test_text_before_any_markup_survives(pieces):
    assert html_to_text("kept " + "".join(pieces)).startswith("kept")
