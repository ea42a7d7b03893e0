import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cambium.parsers.pages import read_page

GUIDE = """\
:orphan:

.. _guide:

=======
 Guide
=======

.. toctree::

   other

.. _retries:

1. Why does :class:`Job` retry?
===============================

See :ref:`the limits <limits>`::

    Not a title
    ===========

* one
* two

.. versionadded:: 2.0
   The ``delay`` option.

Limits
------

===  ===
max  5
===  ===

API
===

.. automodule:: jobs
   :members:
"""


def read(text, path="a.md"):
    page = read_page(path, text.encode())
    return [section.content for section in page.sections], page


def test_restructured_text_keeps_the_words_of_directives_and_roles():
    _, page = read(GUIDE, "guide.rst")
    retries, limits = page.sections
    assert (retries.line, retries.headings) == (15, ("Guide", "1. Why does :class:`Job` retry?"))
    assert retries.text == GUIDE[GUIDE.index("See :ref:") : GUIDE.index("\n\nLimits")]
    assert (limits.line, limits.headings[2:], limits.text) == (29, ("Limits",), "| max | 5 |")
    assert [(skipped.line, skipped.what) for skipped in page.skipped] == [(36, "the section 'API'")]


@pytest.mark.parametrize("above", ["Here.\n\n", "Term\n   ", "1. Step\n\n   ", "* ", ":Field: ", "Code::\n\n"])
def test_no_directive_is_run_wherever_it_stands(tmp_path, monkeypatch, above):
    monkeypatch.delattr("docutils.parsers.rst.directives.directive")  # the only way to one
    (tmp_path / "other.rst").write_text("Other\n=====\n\nElsewhere.\n", encoding="utf-8")
    body = f"{above}.. include:: {tmp_path / 'other.rst'}"
    (content,) = read(f"Title\n=====\n\n{body}\n", "a.rst")[0]
    assert content.startswith(f"Title\n\n{above.strip()}") and "Elsewhere" not in content


def test_a_rule_written_as_a_heading_is_kept_and_an_empty_topic_is_counted():
    text = "# Rules\n## Never force-push to main\n## `get(a, b, c)`\n## Can I skip it?\n"
    contents, page = read(text + "##\xa0Style\nTabs.\n## Later\n_TODO_\n")
    assert contents == ["Rules > Never force-push to main", "Rules > Style\n\nTabs."]
    assert [skipped.line for skipped in page.skipped] == [3, 4, 7]


@pytest.mark.parametrize(
    "top",
    [
        "---\npermalink: x\n---\n\n---\nname: queue\ndescription: why it stalls\n---\n",
        "---\nglobs: *.tsx\nname: queue\ndescription: why it stalls\n---\n",
        '+++\ntitle = "queue"\ndescription = "why it stalls"\ndate = 2024-03-01\n+++\n',
    ],
)
def test_front_matter_is_read_as_tools_leave_it(top):
    contents, page = read(top + "Drain it.")
    assert (contents, page.description, page.warnings) == (["queue\n\nDrain it."], "why it stalls", [])
    assert page.sections[0].line == top.count("\n") + 1


@pytest.mark.parametrize("words", ["Warning: never restart the primary", "Owner note: ask Ana first", "Be careful"])
def test_words_between_two_rules_are_text(words):
    assert read(f"---\n{words}\n---\nBody.")[0] == [f"{words}\n\nBody."]


def test_a_rule_after_the_front_matter_is_no_second_block():
    assert read("---\ntitle: T\n---\n---\n# Setup\nRun it.\n\n---\nDone.")[0] == ["T > Setup\n\nRun it.\n\n---\nDone."]


@pytest.mark.parametrize(
    ("image", "left"),
    [
        ("![d](data:image/png;base64,{})", "d"),
        ('<img src="data:image/png;base64,{}">', '<img src="">'),
        ("[image1]: <data:image/png;base64,{}>", ""),
    ],
)
def test_an_embedded_image_is_left_out_and_counted(image, left):
    contents, page = read(f"# Big\nRestart it.\n\n{image.format('iVBOR+/w' * 40_000)}\n\nThen drain it.")
    assert contents == [f"Big\n\nRestart it.\n\n{left}\n\nThen drain it."]
    assert [skipped.line for skipped in page.skipped] == [4]


def test_the_code_of_mdx_is_left_out_but_examples_and_sentences_stay():
    module = (
        "import {\n  A,\n} from './a'\nimport './b.css';\n\nexport const meta = {\n  a: 1,\n\n  b: 2,\n}\n\n<A />\n\n"
    )
    body = "import duties are due.\n\n```js\nimport x from 'x'\n```"
    contents, page = read(f"{module}# Use\n\n{body}", "a.mdx")
    assert (contents, page.sections[0].line, page.skipped) == ([f"Use\n\n{body}"], 14, [])


def test_a_heading_in_html_starts_a_section():
    text = '# FAQ\n\n<h3 name="a">\nIs <code>x</code> &lt; 3?\n</h3>\n\nYes.\n'
    assert read(text)[0] == ["FAQ > Is x < 3?\n\nYes."]


def test_each_part_of_a_long_section_has_its_own_line():
    lines = ["# Log", "", *(line for number in range(600) for line in (f"Entry {number} {'word ' * 40}end.", ""))]
    first, *others = read("\n".join(lines))[1].sections
    assert first.line == 1 and len(others) == 2
    assert all(part.text.startswith(lines[part.line - 1]) for part in others)


@pytest.mark.parametrize("text", ["p99≤200 ms and n≥3", "⌘K or ⇧⌘P", "load→sum→store — fast", "한국어 😀", "plain"])
def test_valid_utf_8_is_utf_8(text):
    contents, page = read(text)
    assert (contents, page.warnings) == ([text], [])


def test_windows_1252_is_read_with_a_warning():
    page = read_page("a.md", "“café”".encode("cp1252"))
    assert page.sections[0].text == "“café”" and "a.md is not UTF-8" in page.warnings[0]


PIECES = [
    "",
    "",
    "KEEP",
    "  KEEP",
    "* KEEP",
    "1. KEEP",
    "KEEP::",
    "::",
    "=====",
    "-----",
    "--",
    "~~~~~~~~",
    "+--+",
    "> KEEP",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, ":a: KEEP", ".. note:: KEEP", "## KEEP"])), st.sampled_from(["md", "rst"]))
def test_no_word_is_lost_without_a_count(pieces, suffix):
    lines = ["", *(piece.replace("KEEP", f"w{number}x") for number, piece in enumerate(pieces))]
    contents, page = read("\n".join(lines), f"a.{suffix}")
    kept = " ".join([*contents, *(skipped.what for skipped in page.skipped)])
    lost = [number for number, piece in enumerate(pieces) if "KEEP" in piece and f"w{number}x" not in kept]
    # A heading is counted through the sections below it.
    assert not lost or any(skipped.line > lost[-1] for skipped in page.skipped)


def test_no_parser_is_loaded_before_a_page_needs_it():
    script = "import sys, cambium.parsers.pages; print({'docutils', 'markdown_it', 'yaml', 'ftfy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
