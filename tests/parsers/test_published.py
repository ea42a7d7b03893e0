import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cambium import CambiumError
from cambium.parsers.pages import read_page, typed_sections

CODE = "zero = 0\n# ANCHOR: mid\none = 1\n# ANCHOR_END: mid\ntwo = 2\n"
PYTHON = (
    "import os\n\n\nclass Job:\n    @final\n    def run(self):\n        pass\n\n    def stop(self):\n        pass\n"
)
FILES = {
    "n.txt": "one\ntwo\nthree\nfour\nfive\n",
    "docs/c.rs": CODE,
    "docs/job.py": PYTHON,
    "docs/conf.py": "",
    "docs/_note.mdx": "---\ntitle: Hidden\n---\nMind the gap. {/* not this */}\n",
    "docs/parts.md": "Before.\n<!-- start -->\nMiddle.\n<!-- end -->\nAfter.\n",
    "docs/parts.rst": "Before.\n\n.. start\n\nMiddle.\n\n.. end\n\nAfter.\n",
    "shared/s.yaml": "a: 1\n# --8<-- [start:b]\nb: 2\n# --8<-- [end:b]\nc: 3\n",
    "mkdocs.yml": "markdown_extensions:\n  - pymdownx.snippets:\n      base_path: [shared]\n  - x: !!python/name:a.b\n",
    "docs/t.adoc": "zero\n// tag::a[]\none\n// tag::b[]\ntwo\n// end::b[]\n// end::a[]\n",
    "docs/ROOT/partials/p.adoc": "From a partial.\n",
    "docs/loop.md": 'Once.\n\n--8<-- "docs/loop.md"\n',
}


class Files(dict):
    text = dict.get

    def find(self, path):
        return path if path in self else ""


def read(text, path="docs/a.md", **more):
    return read_page(path, text.encode(), Files(FILES | more))


def contents(text, path="docs/a.md", **more):
    return [section.content for section in read(text, path, **more).sections]


@pytest.mark.parametrize(
    ("suffix", "typed", "shown"),
    [
        ("md", "Run it.\n\n<!-- Old way:\n\n# Delete\n```\nall\n-->\n\nDone.", "Run it.\n\nDone."),
        ("md", "Run <!-- not\nthis --> it, as `<!-- here -->`.", "Run it, as `<!-- here -->`."),
        ("md", "```html\n<!-- kept -->\n```\n\nOr:\n\n    <!-- kept -->", None),
        ("md", "!!! note\n\n    Run it. <!-- old -->", "!!! note\n\n    Run it."),
        ("md", "Type <!-- to start one,\n\nand --> to end it.", None),
        ("md", "Run it.\n\n[//]: # (old)\n{% comment %}\nold\n{% endcomment %}\n[TOC]", "Run it."),
        ("md", "```{note}\n% old\nRun it.\n```\n\n```{toctree}\nother\n```", "```{note}\nRun it.\n```"),
        ("md", "% of jobs that fail", None),
        ("md", "<style>\n.a { top: 0 }\n\n</style>\n\nRun it.\n\n<script src='a.js'></script>", "Run it."),
        ("md", "Add a <script> tag:\n\n```html\n<script>run()</script>\n```", None),
        ("md", "{\n  /* the default */\n  port: 80\n}", None),
        ("mdx", "Run it.\n\n{\n  /* Old way */\n}\n\nDone.", "Run it.\n\nDone."),
        ("mdx", "{/*\n## Old\n\nDelete all.\n*/}\n\nRun it.", "Run it."),
        ("md", "| A     | B |\n|-------|:--|\n| `a  b`   |   2 |", "| A | B |\n|---|:--|\n| `a  b` | 2 |"),
        ("rst", "Run it.\n\n..\n   Old way\n\n   Delete all.\n\n.. todo:: Fix\n\nDone.", "Run it.\n\nDone."),
        ("rst", ".. note::\n\n   .. old way\n\n   Run it.", ".. note::\n\n   Run it."),
        ("rst", "So::\n\n   .. kept\n\n.. code:: rst\n\n   .. include:: parts.rst\n\n.. [1] A footnote.", None),
        (
            "rst",
            "+-----+-----+\n| A   | B   |\n+=====+=====+\n| a   | b   |\n|     | c   |\n+-----+-----+",
            "| A | B |\n| --- | --- |\n| a | b c |",
        ),
        (
            "rst",
            "====  ====  ===\nA     B     C\n====  ====  ===\na           c\n====  ====  ===",
            "| A | B | C |\n| --- | --- | --- |\n| a |  | c |",
        ),
        (
            "adoc",
            "// old\n////\n== Old\n////\n[comment]\nold\n\nRun it.\n\n----\n// kept\n----",
            "Run it.\n\n----\n// kept\n----",
        ),
        (
            "adoc",
            ":port: 80\nifdef::env-github[]\nHub.\nendif::[]\nifndef::x[On {port}, not {other}.]",
            "On 80, not {other}.",
        ),
    ],
)
def test_a_page_says_only_what_its_readers_see(suffix, typed, shown):
    assert contents(typed, f"docs/a.{suffix}") == [shown or typed]


@pytest.mark.parametrize(
    "anchor",
    ["{ #attach-it }", "{#a}", "{: #a .wide}", "\\{#a}", "{/* #a */}", '<a name="a"></a>', "<!-- omit in toc -->"],
)
def test_an_anchor_is_no_part_of_a_heading(anchor):
    page = read(f"# Attach it {anchor}\n\n## GET /users/{{id}}\n\nText.")
    assert [section.headings for section in page.sections] == [("Attach it", "GET /users/{id}")]
    assert page.sections[0].typed.headings[0] == f"Attach it {anchor}"


@pytest.mark.parametrize(
    ("suffix", "typed", "shown"),
    [
        ("md", '```\n--8<-- "s.yaml"\n```', "```\na: 1\nb: 2\nc: 3\n```"),
        ("md", '- So:\n\n    --8<-- "s.yaml:b"', "- So:\n\n    b: 2"),
        ("md", "--8<--\nn.txt:4\n; s.yaml\nn.txt::1,3:3\n--8<--", "four\nfive\none\nthree"),
        ("md", '{%\n  include-markdown "./parts.md"\n  start="<!-- start -->" end="<!-- end -->"\n%}', "Middle."),
        ("md", "{!n.txt!lines=1 3-4}", "one\nthree\nfour"),
        ("md", "```\n{!> ../n.txt [ln:2-3] !}\n```", "```\ntwo\nthree\n```"),
        ("md", "{* ../n.txt ln[1:2] hl[2] *}", "```txt\none\ntwo\n```"),
        ("md", "```\n{{#include c.rs}}\n```", "```\nzero = 0\none = 1\ntwo = 2\n```"),
        ("md", "```\n{{#rustdoc_include c.rs:mid}}\n```", "```\none = 1\n```"),
        ("md", "It is {{#include ../n.txt:2}}, not {{ #include ../n.txt:5: }}.", "It is two, not five."),
        ("md", "Write `{{#include c.rs}}` or \\{{#include c.rs}}.", None),
        ("md", '```jinja\n{% include "header.html" %}\n```', None),
        ("md", '--8<-- "docs/parts.rst"', "Before.\n\nMiddle.\n\nAfter."),
        ("mdx", "import Note, {toc} from './_note.mdx';\n\n<Note\n  a='b'\n/>", "Mind the gap."),
        ("md", "<<< @/n.txt{1}", "```txt\none\ntwo\nthree\nfour\nfive\n```"),
        ("md", "<!--@include: ../n.txt{4,}-->", "four\nfive"),
        ("md", "```{include} parts.md\n:start-after: <!-- start -->\n:end-before: <!-- end -->\n```", "Middle."),
        ("md", ":::{literalinclude} ../n.txt\n---\nlines: 2\n---\n:::", "```txt\ntwo\n```"),
        ("md", "````md\n```{include} parts.md\n```\n````", None),
        ("mdx", "import Note from './_note.mdx';\n\n<Note a='b' />", "Mind the gap."),
        (
            "mdx",
            "import N from '!!raw-loader!@site/n.txt';\n\n<Code>{N}</Code>",
            "```txt\none\ntwo\nthree\nfour\nfive\n```",
        ),
        ("mdx", "```js file=../n.txt#L2-L3\n```", "```js file=../n.txt#L2-L3\ntwo\nthree\n```"),
        ("rst", ".. include:: parts.rst\n   :start-after: .. start\n   :end-before: .. end", "Middle."),
        ("rst", ".. note::\n\n   .. include:: ../n.txt\n      :start-line: 3", ".. note::\n\n   four\n   five"),
        (
            "rst",
            ".. literalinclude:: /job.py\n   :pyobject: Job.run",
            ".. code-block::\n\n   @final\n   def run(self):\n       pass",
        ),
        (
            "rst",
            ".. literalinclude:: ../n.txt\n   :start-after: on\n   :end-at: ou\n   :lines: 1,3-",
            ".. code-block::\n\n   two\n   four",
        ),
        (
            "rst",
            ".. literalinclude:: ../n.txt\n   :start-at: wo\n   :end-before: ou",
            ".. code-block::\n\n   two\n   three",
        ),
        ("adoc", "include::t.adoc[tags=a;!b]\ninclude::../n.txt[lines=4..-1]", "one\nfour\nfive"),
        ("adoc", ":module: ROOT\n\ninclude::{module}:partial$p.adoc[]", "From a partial."),
    ],
)
def test_an_include_is_replaced_by_its_text(suffix, typed, shown):
    page = read(typed, "docs/cli/pages/a.adoc" if "partial$" in typed else f"docs/a.{suffix}")
    assert ([section.text for section in page.sections], page.skipped) == ([shown or typed], [])


@pytest.mark.parametrize(
    ("path", "typed", "included"),
    [
        ("a.md", '# Top\n\n{% include-markdown "i.md" heading-offset=1 %}\n\n## Last\n\nEnd.', "# Inner\n\nText."),
        ("a.rst", "Top\n===\n.. include:: i.md\n\nLast\n----\nEnd.", "## Inner\n\nText."),
        ("a.adoc", "= Top\n\ninclude::i.md[leveloffset=+1]\n\n== Last\n\nEnd.", "= Inner\n\nText."),
    ],
)
def test_included_headings_start_sections_at_the_directives_line(path, typed, included):
    sections = read(typed, path, **{"i.md": included}).sections
    assert [(one.line, one.content) for one in sections] == [(3, "Top > Inner\n\nText."), (5, "Top > Last\n\nEnd.")]


@pytest.mark.parametrize(
    ("suffix", "directive"),
    [
        ("md", "::: shop.refunds\n    options:\n      members: false"),
        ("md", '```yaml\n--8<-- "missing.yaml"\n```'),
        ("md", "{{#include c.rs:missing}}"),
        ("md", ":::shop.refunds\n\n    options:\n      members: false"),
        ("md", "{{ options_table() }}"),
        ("md", "```{eval-rst}\n.. autoclass:: shop.Refund\n```"),
        ("md", "```{click} shop.cli:main\n:prog: shop\n```"),
        ("rst", ".. pip-command-options:: install"),
        ("rst", ".. literalinclude:: ../../../etc/passwd"),
        ("rst", ".. autosummary::\n\n   shop.refunds"),
        ("adoc", "----\ninclude::missing.rb[]\n----"),
    ],
)
def test_a_section_of_directives_alone_is_no_section(suffix, directive):
    page = read(f"Example\n=======\n\n{directive}\n", f"docs/a.{suffix}")
    assert (page.sections, [stub.text for stub in page.stubs]) == ([], [directive])


def test_a_box_is_not_a_module_and_a_failed_include_leaves_the_text_around_it():
    assert contents("::: tip\nRest.\n:::") == ["::: tip\nRest.\n:::"]
    page = read('Set it so:\n\n```\n--8<-- "missing.yaml"\n```\n\nThen restart.')
    assert (page.sections[0].text, page.skipped[0].line) == ("Set it so:\n\nThen restart.", 4)


def test_cycles_and_sizes_are_bounded():
    assert contents('--8<-- "docs/loop.md"') == ["Once."]
    bomb = {f"{level}.md": f"{{{{#include {level + 1}.md}}}}\n\n" * 30 + "word " * 2_000 for level in range(20)}
    page = read("{{#include 0.md}}", "a.md", **bomb)
    assert 100_000 < sum(len(section.text) for section in page.sections) <= 1 << 20


def test_asciidoc_has_no_heading_inside_a_block():
    text = "= Ledger\n\n[[close]]\n== Close the month\n\nLock the period first.\n\n----\nledger close\n----\n\n"
    page = read(text + "[#reopen]\n== Reopen a month [[again]]\n\nAsk an auditor.\n\nOlder\n~~~~~\nForm.", "a.adoc")
    assert [(section.line, section.content) for section in page.sections] == [
        (4, "Ledger > Close the month\n\nLock the period first.\n\n----\nledger close\n----"),
        (13, "Ledger > Reopen a month\n\nAsk an auditor."),
        (17, "Ledger > Reopen a month > Older\n\nForm."),
    ]


@pytest.mark.parametrize(("indent", "as_lists"), [(1, True), (2, False), (None, True)])
def test_a_notebook_is_read_with_the_lines_of_its_file(indent, as_lists):
    cells = [
        ("markdown", "# Train\n\nFit it é first."),
        ("code", "#| echo: true\n# not a heading\nfit(epochs=3)"),
        ("code", "#| hide\nsetup()"),
        ("markdown", "## Save\nCall save."),
    ]
    output = {"outputs": [{"data": {"source": "noise"}}]}
    stored = [
        {"cell_type": kind, **output, "source": text.splitlines(True) if as_lists else text} for kind, text in cells
    ]
    text = json.dumps({"cells": stored, "metadata": {"kernelspec": {"language": "python"}}}, indent=indent)
    train, save = read(text, "a.ipynb").sections
    assert train.content == "Train\n\nFit it é first.\n\n```python\n# not a heading\nfit(epochs=3)\n```"
    rows = text.split("\n")
    assert "## Save" in rows[save.line - 1] and "Call save." in rows[save.lines[0].number - 1]
    assert "fit(epochs=3)" in rows[train.lines[-2].number - 1]


@pytest.mark.parametrize("text", ["{", "[]", '{"worksheets": []}', '{"cells": [{"source": 3}]}', '{"cells": [1]}'])
def test_a_broken_notebook_is_named(text):
    with pytest.raises(CambiumError, match=r"a\.ipynb is not a"):
        read(text, "a.ipynb")


PIECES = [
    "",
    "",
    "# H",
    "== H",
    "----",
    "====",
    "```",
    "<!--",
    "-->",
    "a | b",
    "-|-",
    "  x",
    "word",
    "..",
    "x::",
    "+--+",
]
PIECES += [
    "{{#include c.rs}}",
    ".. include:: parts.rst",
    "include::t.adoc[]",
    "--8<--",
    "{%",
    "%}",
    "::: a.b",
    "==  ==",
]
PIECES += ["```{include}", "```{eval-rst}", "{! !}", "{% include %}", ".. literalinclude::", "[comment]", "#", "<<< @/"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14), st.sampled_from(["md", "mdx", "rst", "adoc"]))
def test_any_page_has_a_line_of_its_file_for_each_line_of_text(pieces, suffix):
    text, path = "\n".join(pieces), f"docs/a.{suffix}"
    page = read(text, path)
    assert page.typed == typed_sections(path, text.encode())
    for section in (*page.sections, *page.stubs):
        for row, line in zip(section.text.splitlines(), section.lines, strict=True):
            assert row.strip() == line.text.strip() and 1 <= line.number <= len(pieces)
            assert row != "word" or pieces[line.number - 1] == "word"


@pytest.mark.parametrize(
    ("suffix", "body"),
    [
        ("md", '=== "Tab"\n\n    ```py\n    --8<-- "missing.py"\n    ```'),
        ("md", "!!! example\n\n    ::: a.b"),
        ("md", '<Listing caption="The main loop of the job">\n\n{{#include missing.rs}}\n\n</Listing>'),
        ("md", '{{<openapi src="a"\n   x="y" >}}'),
        ("md", "```@docs\nFoo.bar\n```"),
        *(
            ("md", line)
            for line in ("!!swagger a.json!!", "![[other]]", "[OAD(a.json)]", "@snippet a.h", "[!code[a](b)]")
        ),
        ("md", ':::code language="py" source="c.py":::'),
        ("rst", ".. program-output:: ship deploy all --help"),
        ("rst", ".. inheritance-diagram:: a.B a.C a.D a.E"),
        ("rst", ".. raw:: html\n   :file: a.html"),
        ("rst", ".. note::\n\n   .. include:: missing.rst"),
        ("adoc", ".Title\n[source,java]\n----\ninclude::missing.java[]\n----"),
    ],
)
def test_a_directive_of_any_generator_is_no_answer_even_in_a_frame(suffix, body):
    page = read(body, f"docs/a.{suffix}")
    assert (page.sections, len(page.stubs)) == ([], 1)


@pytest.mark.parametrize(
    "line", ["{{< include _note.mdx >}}", "[!INCLUDE [n](_note.mdx)]", "[n](_note.mdx ':include')"]
)
def test_the_includes_of_quarto_docfx_and_docsify_are_expanded(line):
    assert contents(f"# A {{data-search-exclude}}\n\n{line}") == ["A\n\nMind the gap."]


def test_a_heading_above_a_list_of_contents_is_no_section():
    assert contents("## How to Guides\n\n```{toctree}\nsetup\n```") == []


def test_a_table_may_follow_its_heading_closely_and_span_rows():
    table = "+----+------+\n| -c | Sets |\n+----+ it   |\n| -d |      |\n+----+------+"
    assert contents(f"Mode\n----\n{table}", "a.rst") == ["Mode\n\n| -c | Sets it |\n| -d |  |"]


def test_a_notebook_hides_a_cell_only_for_its_own_options():
    cells = [
        ("markdown", "# Directives\n\nWrite this:\n\n```\n#| hide\n```"),
        ("code", "#| hide_output\nfit()"),
        ("markdown", "## Tests of the hooks -"),
        ("code", "%%time\n#| hide\ncheck()"),
    ]
    text = json.dumps({"cells": [{"cell_type": kind, "source": source} for kind, source in cells]})
    assert contents(text, "a.ipynb") == ["Directives\n\nWrite this:\n\n```\n#| hide\n```\n\n```\nfit()\n```"]


@pytest.mark.parametrize(
    ("condition", "is_shown"),
    [('"{v}" == "9"', True), ('"{v}" != "9"', False), ("{v} >= 10", False), ('"{unset}" == "a"', True)],
)
def test_asciidoc_shows_the_branch_that_holds(condition, is_shown):
    text = f":v: 9\n\nifeval::[{condition}]\nMaybe.\nendif::[]\nAlways."
    assert contents(text, "a.adoc") == ["Maybe.\n" * is_shown + "Always."]


def test_asciidoc_fills_in_built_in_and_continued_attributes():
    assert contents(":tool: a {cpp} \\\n  compiler\n\nInstall {tool}.", "a.adoc") == ["Install a C++ compiler."]


@pytest.mark.parametrize("top", ["(vcs support)=", "[types]: https://example.com/types"])
def test_a_label_or_a_links_address_is_no_section(top):
    assert contents(f"{top}\n\n# A\n\nText.") == ["A\n\nText."]


@pytest.mark.parametrize(
    ("path", "text", "is_page"),
    [
        ("a.rst", ":orphan:\n\n.. meta::\n\n  :http-equiv=refresh: 3; url=../b/\n\nThis page has moved.", False),
        ("a.md", '<meta http-equiv="refresh" content="0; url=b">\n\nMoved.', False),
        ("a.md", "---\nredirect_to: /b\n---\nMoved.", False),
        ("a.md", 'To redirect:\n\n```html\n<meta http-equiv="refresh" content="0; url=b">\n```', True),
        ("a.rst", "To redirect::\n\n  .. meta::\n     :http-equiv=refresh: 3; url=../b/", True),
        ("book/src/SUMMARY.md", "- [Install](install.md)", False),
        ("notes/SUMMARY.md", "We chose Postgres.", True),
        ("site/modules/cli/nav.adoc", "* xref:index.adoc[]", False),
        ("site/modules/cli/pages/nav.adoc", "Press n to move on.", True),
    ],
)
def test_a_redirect_or_a_sites_menu_is_no_page(path, text, is_page):
    configs = {"book/book.toml": "", "site/antora.yml": "nav:\n- modules/cli/nav.adoc\n"}
    assert bool(read(text, path, **configs).unpublished) != is_page
