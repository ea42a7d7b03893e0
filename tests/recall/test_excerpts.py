import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cambium.notes.items import Item, ScopedItem
from cambium.recall import excerpt_pieces, excerpts
from cambium.recall.found import Found
from cambium_index.document import Clues, Hit, Passage
from cambium_index.keywords import analysis


def talk(count, word="meeting"):
    return "".join(f"The {word} number {n} went round the table, and nothing came of it.\n\n" for n in range(count))


def select(query, *items, max_chars=400, quotes=None, passages=(), confident=False):
    terms = query if isinstance(query, dict) else dict.fromkeys(analysis.terms(query), 1.0)
    items = [Item(id=str(n), **(item if isinstance(item, dict) else {"content": item})) for n, item in enumerate(items)]
    hits = [(Hit(i.id, 0.5, confident, clues=Clues(terms, passages=passages)), ScopedItem("local", i)) for i in items]
    return excerpts.select(Found("", None, hits, "keyword", 0.6, quotes=quotes or {}), max_chars)


def shown(query, text, **options):
    return select(query, f"{talk(30)}{text}\n\n{talk(30)}", **options)[0].text


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "unit",
    [
        "It needs Python 3.11 or later, e.g. CPython, and is tested\nwith quokka 15. and newer.",
        "Name the quokka file like this:\n\n```\n0001_first.sql\n\n0002_second.sql\n```",
        "Name the file like this.\n~~~sql\n-- A quokka. Then another.\n```\n~~~",
        "Name the file like this::\n\n    0001_first.sql\n\n    0002_quokka.sql",
        "Run it so.\n\n.. code-block:: shell\n\n    first\n\n    quokka --second",
        "Run it so.\n\n[source,shell]\n----\nfirst\n\nquokka --second\n----",
        "Steps:\n\n- Stop the server. Wait for it.\n  Then feed the quokka.",
    ],
)
def test_a_sentence_a_list_item_and_a_block_with_its_lead_in_come_whole(unit, line_end):
    unit = unit.replace("\n", line_end)
    assert unit in shown("quokka", unit, max_chars=200)
    assert (0, len(unit)) in [piece[:2] for piece in excerpt_pieces.split(unit, 0, len(unit))]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("| Name | Default |\n|:--|--:|", "| {} | 270 |"),
        ("Name | Default\n--- | ---", "{} | 270"),
        ("+------+---------+\n| Name | Default |\n+======+=========+", "| {} | 270 |\n| and | more |\n+------+------+"),
        ("====== =======\nName   Default\n====== =======", "{}   270"),
        ("|===\n|Name |Default", "\n|{} |270"),
    ],
)
def test_a_row_keeps_its_header_and_the_sentence_that_leads_to_the_table(header, row):
    rows = "\n".join(row.format("quokka" if n == 90 else f"setting{n}") for n in range(120))
    text = shown("quokka", f"These are the settings:\n\n{header}\n{rows}")
    assert f"These are the settings:\n\n{header}\n" in text
    assert f"\n{row.format('quokka').strip()}" in text
    assert "setting60" not in text


def test_a_block_too_long_to_show_is_cut_between_lines_and_keeps_its_fences():
    lines = "\n".join(f"option_{n}: {'quokka' if n == 150 else n}" for n in range(300))
    text = shown("quokka", f"Every option:\n\n```yaml\n{lines}\n```", max_chars=300)
    assert "Every option:\n\n```yaml\n[…]\noption_" in text
    assert "\noption_150: quokka\n" in text
    assert text.count("```") == 2


def test_several_passages_of_a_long_text_are_joined_in_their_order():
    text = shown("quokka wombat", f"The quokka sleeps.\n\n{talk(30)}The wombat digs.", max_chars=200)
    assert "The quokka sleeps.\n\n[…]\n\nThe wombat digs." in text


def test_the_rarest_word_stays_when_the_meaning_points_elsewhere():
    guessed = "LISTEN and NOTIFY need a session of their own.\n\n" * 12
    text = f"{guessed}{talk(30)}PgBouncer is supported."
    passages = (Passage(0, len(guessed), 0.5, 0.9), Passage(len(guessed), len(text), 0.1, 0.1))
    terms = {"pgbouncer": 1.0, "listen": 0.5, "notifi": 0.5, "session": 0.5}
    [excerpt] = select(terms, text, passages=passages, max_chars=200)
    assert "PgBouncer is supported." in excerpt.text
    assert "LISTEN" in excerpt.text


def test_better_hits_get_more_and_short_ones_come_whole():
    short = "A quokka is small. " * 30
    first, second, third = select("meeting", talk(99), talk(99), short.strip(), max_chars=3_000)
    assert len(first.text) > 1.5 * len(second.text) > 0
    assert (third.text, third.truncated, first.truncated) == (short.strip(), False, True)


def test_a_heading_gives_way_to_the_text_and_is_then_named_apart():
    text = f"March minutes\n\n{'Nothing much. ' * 20}\n\n{'The quokka spoke. ' * 10}"
    [excerpt] = select("quokka", text, max_chars=200)
    assert (excerpt.text, excerpt.heading) == (("The quokka spoke. " * 10).strip(), "March minutes")


def test_a_match_in_another_field_comes_with_the_content_and_the_premise():
    note = {"content": talk(20), "why": f"{talk(20)}The quokka ate it.", "valid_while": "We stay on version 2."}
    [excerpt] = select("quokka", note)
    assert excerpt.fields["content"].startswith("The meeting number 0")
    assert excerpt.fields["why"].endswith("The quokka ate it.")
    assert excerpt.fields["valid_while"] == note["valid_while"]


@pytest.mark.parametrize("max_chars", [200, 600, 3_000])
def test_a_judged_quote_is_in_the_text_shown(max_chars):
    quote = "nothing came of it.\n\nThe lunch number 18 went"
    selected = select("meeting", talk(40), talk(40) + talk(40, "lunch"), max_chars=max_chars, quotes={"1": quote})
    assert quote in selected[1].text


PARTS = [
    "```",
    "~~~",
    "\n",
    "\n\n",
    "\r\n",
    "| a | b |\n",
    "|--|--|\n",
    "- ",
    "1. ",
    "    ",
    "::",
    ":",
    "It ends. ",
    "----\n",
]
PARTS += [
    "quokka ",
    "word " * 70,
    "x" * 700,
    "。",
    "== ==\n",
    "+--+\n",
    ".. code:: sh\n",
    "|===\n",
    " " * 300,
    "\u00a0",
]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=40).map("".join)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=6), st.integers(100, 3_000), st.booleans())
def test_any_texts_fit_the_budget_and_nothing_is_lost_or_made_up(texts, max_chars, confident):
    notes = [{"content": content, "why": why} for content, why in texts]
    selected = select("quokka", *notes, max_chars=max_chars, confident=confident)
    assert sum(len(excerpt.text) for excerpt in selected) <= max_chars
    for note, excerpt in zip(notes, selected, strict=True):
        content = note["content"]
        pieces = excerpt_pieces.split(content, 0, len(content))
        assert "".join(content.split()) == "".join("".join(content[start:end].split()) for start, end, _ in pieces)
        assert all(part.strip() in note[name] for name, text in excerpt.fields.items() for part in text.split("[…]"))
        assert excerpt.truncated or excerpt.fields.get("why", "").strip() == note["why"].strip()
        assert excerpt.text.strip() or not content.strip() or max_chars < 200 * len(notes)
