"""Sections in reStructuredText and AsciiDoc are rendered like those in Markdown."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cambium.notes.items import Item
from cambium.servers.ui.markup import rendered

CODE = '<pre tabindex="0"><code># first\nrun --all\n</code></pre>'
LINK = '<a href="https://example.test/a_b" rel="noreferrer">the guide</a>'
TABLE = (
    "<table><thead><tr><th>Name</th><th>Limit</th></tr></thead><tbody><tr><td>redis</td><td>5</td></tr></tbody></table>"
)


def html(ending, text):
    source = {"system": "docs", "path": f"a.{ending}"}
    item = Item.model_validate({"id": "d-0123456789ab", "content": text, "source": source})
    return re.sub(r"^<div[^>]*>|</div>$", "", str(rendered(text, item)))


@pytest.mark.parametrize(
    ("ending", "text", "expected"),
    [
        ("mdx", ":::tip <b>\n- Slow\n:::\nDone", "<div><p>tip &lt;b&gt;</p><ul><li>Slow</li></ul></div><p>Done</p>"),
        ("rst", "Like this::\n\n    # first\n    run --all\n\nDone.", f"<p>Like this:</p>{CODE}<p>Done.</p>"),
        ("rst", ".. code-block:: sh\n   :linenos:\n\n   # first\n   run --all", CODE),
        ("rst", "See `the guide <https://example.test/a_b>`_.", f"<p>See {LINK}.</p>"),
        ("rst", ":ref:`Expiry <x>` of :class:`~a.B`, ``*``", "<p>Expiry of <code>a.B</code>, <code>*</code></p>"),
        ("rst", "Edit __init__.py", "<p>Edit __init__.py</p>"),
        ("rst", ".. note:: Slow.", "<blockquote><p><strong>Note</strong> Slow.</p></blockquote>"),
        ("rst", "#. One\n   more\n#. Two", '<ol start="1"><li><p>One\nmore</p></li><li><p>Two</p></li></ol>'),
        ("rst", ".. list-table::\n   :widths: 1 2\n\n   * - Name\n     - Limit\n   * - redis\n     - 5", TABLE),
        ("rst", "| Name | Limit |\n| --- | --- |\n| redis | 5 |", TABLE),
        ("adoc", "[source,sh]\n----\n# first\nrun --all\n----", CODE),
        ("adoc", "See https://example.test/a_b[the guide^], <<x,here>>.", f"<p>See {LINK}, here.</p>"),
        ("adoc", "|===\n|Name |Limit\n\n|redis\n|5\n|===", TABLE),
        ("adoc", '[cols="1,2"]\n|===\n|Name\n|Limit\n\n|redis\na|5\n|===', TABLE),
        ("adoc", ". One\n** Two", '<ol start="1"><li>One<ul><li>Two</li></ul></li></ol>'),
        ("adoc", "NOTE: Final.", "<blockquote><p><strong>Note</strong> Final.</p></blockquote>"),
        ("adoc", "[… line 9]", "<p>[… line 9]</p>"),
    ],
)
def test_usual_markup_is_rendered(ending, text, expected):
    assert html(ending, text) == expected


PARTS = [".. raw:: html", ".. list-table::", "* - ", "- " * 900, "::", "|===", "|", "----", "++++", "\n", "\n   ", "`"]
PARTS += ["<script>", "`x <javascript:x>`_", "link:javascript:x[x]", "image::https://example.test/a.png[]"]


@given(st.sampled_from(["rst", "adoc"]), st.lists(st.sampled_from(PARTS)).map("".join))
def test_no_text_fails_or_becomes_a_script_or_an_image(ending, text):
    assert not re.search(r'<script|<img|href="(?!https://)', html(ending, text))
