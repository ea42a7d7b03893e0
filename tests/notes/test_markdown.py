import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from cambium.base.text import repaired
from cambium.notes import markdown
from cambium.notes.items import Item

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).use(dollarmath_plugin)
MARKUP = [
    *("<details>", "# heading", "![x](y)", "List<String>", "__init__", "`code`", "[a]: b", "&amp;", "~~gone~~", "$x$"),
    *("1. one", "12) two", "- item", "> quote", "---", "===", "```", "a | b", ":-", "C:\\", "<!-- x -->", "**", "x #"),
]


def blocks(text):
    """Each heading or paragraph as (tag, what a reader sees). Any markup but a bold label or a line break fails."""
    tokens = PARSER.parse(text)
    assert {token.type.partition("_")[0] for token in tokens} <= {"heading", "paragraph", "inline"}
    shown = []
    for opening, inline in zip(tokens[::3], tokens[1::3], strict=True):
        assert {child.type for child in inline.children} <= {"text", "hardbreak", "strong_open", "strong_close"}
        seen = "".join("\n" if child.type == "hardbreak" else child.content for child in inline.children)
        shown.append((opening.tag, seen.replace("\xa0", " ")))
    return shown


def rendered(**fields):
    page = markdown.render({"org": [Item.model_validate({"id": "k-1", "content": "body"} | fields)]})
    return blocks(page[page.index("## org scope") :])


@pytest.mark.parametrize("text", MARKUP)
def test_markup_in_any_field_shows_as_typed(text):
    fields = dict.fromkeys(["id", "content", "why", "example", "valid_while", "kind", "project", "created_by"], text)
    assert rendered(**fields, tags=[text], source={"system": text, "ref": text}) == [
        ("h2", "org scope"),
        ("h3", text),
        ("h4", text),
        ("p", f"Why: {text}"),
        ("p", f"Example: {text}"),
        ("p", f"Valid while: {text}"),
        ("p", f"id: {text} · kind: {text} · from: {text} {text} · by: {text} · tags: {text} · recalls: 0"),
    ]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*MARKUP, *"\n\n\n\n  a1!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"]), min_size=1).map("".join))
def test_any_text_renders_as_itself(text):
    typed = "\n".join(line.rstrip() for line in text.strip().split("\n"))
    assert blocks(markdown.escaped(text)) == ([("p", typed)] if typed else [])


def test_lines_that_would_make_a_table_stay_lines():
    assert blocks(markdown.escaped("a | b\n:-")) == [("p", "a | b\n:-")]


def test_a_long_body_has_a_short_heading_and_is_shown_whole():
    body = "word " * 40 + "\n\n    indented code"
    _, _, (_, heading), paragraph, _ = rendered(content=body)
    assert (len(heading), heading[-1]) == (100, "…")
    assert paragraph == ("p", "word " * 39 + "word\n\n    indented code")


CORRECT = [
    *(
        "café — naïve",
        "it’s “done”…",
        "Größe",
        "São Paulo",
        "voilà",
        "5 μs → 20 °C",
        "€5 ✓ 🎉",
        "部署前必须备份",
        "Привет",
    ),
    *(
        "NÃO É…",
        "IRMÃ”",
        "“IRMÃ”",
        "√π",
        "3×£5",
        "2×½",
        "Fuß“",
        "NESCAFÉ®",
        "« café\xa0»",
        "É\xa0: oui",
        "Å²",
        "Ã la",
        "Âge",
    ),
]


@pytest.mark.parametrize("text", CORRECT)
def test_correct_text_is_never_altered(text):
    assert repaired(text) == text
    assert repaired(f"Note {text} end") == f"Note {text} end"


def test_a_note_about_mojibake_keeps_its_example():
    assert repaired("Names show as JosÃ© instead of José") == "Names show as JosÃ© instead of José"


def test_the_benchmark_notes_are_never_altered():
    paths = (Path(__file__).parents[2] / "benchmarks" / "notes").glob("*/notes.jsonl")
    texts = [json.loads(line)["content"] for path in paths for line in path.read_bytes().splitlines()]
    assert not all(map(str.isascii, texts))
    assert list(map(repaired, texts)) == texts


def misread(text):
    return "".join(bytes([byte]).decode("cp1252", errors="ignore") or chr(byte) for byte in text.encode())


@pytest.mark.parametrize("text", CORRECT[:9])
def test_mojibake_is_repaired(text):
    for garbled in (misread(text), misread(misread(text)), text.encode().decode("latin-1")):
        assert repaired(garbled) == text


def test_mojibake_beside_correct_text_is_repaired_in_the_export():
    assert rendered(content=f"“IRMÃ” — {misread('café')}", project=misread("voilà"))[1:3] == [
        ("h3", "voilà"),
        ("h4", "“IRMÃ” — café"),
    ]
