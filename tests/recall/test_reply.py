import json
import shlex
import sys

import pytest

from cambium import CambiumError
from examples import kb_bot
from tests.following.repos import TOML, commit

ACCOUNTS = ("Retail Accounts", "Trade Accounts", "Public Bodies", "Charities", "Resellers")
LIMIT = "Keep the file under 7 MB, or the relay drops it and sends {} a download link in its place."
INVOICES = (
    "# Sending Invoices to Customers by Email { #sending-invoices-to-customers-by-email }\n\n"
    "## Attach the Invoice as a PDF Document { #attach-the-invoice-as-a-pdf-document }\n\n"
) + "".join(f"### Attachment Size Limits for {name} {{ #limits }}\n\n{LIMIT.format(name)}\n\n" for name in ACCOUNTS)
ROW = "| spool_ceiling | 270 | 630 | How many jobs may wait |"
HEADER = "| Name | Default | Maximum | Meaning |\n|---|---|---|---|"
ROWS = [
    ROW if n == 91 else f"| option{n} | {n} | {2 * n} | What this one of the many options does |" for n in range(1, 121)
]
SETTINGS = f"# Settings\n\n{HEADER}\n" + "\n".join(ROWS) + "\n"
FILLER = "The committee met, and went through the list of open points once more.\n\n"
GUIDE = f"# Guide\n\n## Long\n\n{FILLER * 40}A numbat needs termites.\n\n{FILLER * 40}"


def hits(reply):
    return reply["results"] + reply["weak_matches"]


@pytest.fixture
def docs(clone):
    pages = {"docs/billing/sending-invoices.md": INVOICES, "docs/settings.md": SETTINGS, "docs/guide.md": GUIDE}
    commit(clone, {"cambium.toml": TOML, **pages})
    return clone


def test_sections_show_their_text_its_line_and_each_heading_once(world, docs):
    cambium = world.open(docs)
    found = hits(cambium.call("recall", query="invoice attachment size limits", max_chars=1_500))
    assert {hit["content"].rpartition("\n")[2] for hit in found} == {LIMIT.format(name) for name in ACCOUNTS}
    assert all(json.dumps(hit).count("Sending Invoices") == 1 and hit["project"] == "billing" for hit in found)

    [row] = hits(cambium.call("recall", query="spool_ceiling", max_chars=400))
    before, _, after = row["content"].rpartition("\n[… line ")
    assert (HEADER in before, ROW in after, row["source"]["excerpt_line"], row["truncated"]) == (True, True, 3, True)
    line, _, rows = after.partition("]\n")
    assert SETTINGS.splitlines()[int(line) - 1] == rows.splitlines()[0]

    [long] = hits(cambium.call("recall", query="numbat", max_chars=200))
    assert long["source"]["line"] == 3
    assert "A numbat needs termites." in long["content"]
    assert GUIDE.splitlines()[long["source"]["excerpt_line"] - 1] == long["content"].splitlines()[0]

    printed = world.cli(docs, "recall", "spool_ceiling", "--max-chars", "400").stdout
    assert "docs/settings.md:3 at " in printed
    assert all(f"      {line}\n" in printed for line in row["content"].splitlines() if line)


def test_the_reply_the_gaps_and_the_bot_name_an_answer_leads_or_nothing_near(hybrid):
    clone = hybrid.project()
    fact = "Invoices are rounded half up, line by line, and a refund reverses the same lines."
    pages = {f"docs/{n}.md": f"# Meeting {n}\n\n{FILLER * 12}" for n in range(9)}
    commit(clone, {"cambium.toml": TOML, "docs/rounding.md": f"# Rounding\n\n{fact}\n", **pages})
    cambium = hybrid.open(clone, CAMBIUM_FALSE_ANSWER_RATE="0.02")
    queries = "how are invoices rounded?", "which currencies can an invoice be issued in?", "potting soil for orchids"
    answer, leads, nothing = replies = [cambium.call("recall", query=query) for query in queries]

    assert [reply["outcome"] for reply in replies] == ["answer", "leads", "nothing_near"]
    assert [reply["judged"] for reply in replies] == [False] * 3
    assert len({reply["guidance"] for reply in replies}) == 3
    assert len(hits(nothing)) <= 3
    assert len(json.dumps(nothing)) < 2_500
    gaps = {gap["query"]: (gap["status"], gap["leads"][:1]) for gap in cambium.call("knowledge_gaps")["gaps"]}
    assert gaps == {queries[1]: ("not_sure", [hits(leads)[0]["id"]]), queries[2]: ("not_written_down", [])}
    assert len(hits(cambium.call("recall", query="committee open points"))) == 8
    assert len(hits(cambium.call("recall", query=queries[2], limit=9))) == 9

    assert f"{fact}\nSource: " in kb_bot.answer(answer)
    assert kb_bot.answer(leads).startswith("Not sure; these may help:\n- Rounding (docs/rounding.md:1)")
    assert kb_bot.answer(nothing).startswith("I don't know.")
    answer["results"][0]["quote"] = "rounded half up"
    assert kb_bot.answer(answer).startswith(f"> rounded half up\n\n{answer['results'][0]['content']}\nSource: ")


def test_a_judged_answer_shows_its_quote_and_closes_the_gap(world, docs, tmp_path):
    query, quote = "committee lunch menu catering budget", "A numbat needs termites."
    verdicts = json.dumps({"verdicts": [{"passage": 1, "quote": quote, "probability": 0.95}]})
    (script := tmp_path / "judge.py").write_text(f"import sys; sys.stdin.read(); print({verdicts!r})")
    cambium = world.open(docs, CAMBIUM_JUDGE_COMMAND=shlex.join([sys.executable, "-S", str(script)]))
    plain = cambium.call("recall", query=query, judge=False, max_chars=200)
    assert (plain["judged"], plain["results"], quote in hits(plain)[0]["content"]) == (False, [], False)
    assert len(cambium.call("knowledge_gaps")["gaps"]) == 1

    judged = cambium.call("recall", query=query, guess="The committee decides.", max_chars=200)
    [result] = judged["results"]
    assert (judged["judged"], result["quote"], quote in result["content"]) == (True, quote, True)
    assert cambium.call("knowledge_gaps")["gaps"] == []


@pytest.mark.parametrize("max_chars", [0, -1, 99, "many"])
def test_a_budget_out_of_range_is_refused_by_name(cambium, max_chars):
    with pytest.raises(CambiumError, match="max_chars"):
        cambium.call("recall", query="parking", max_chars=max_chars)


def test_a_question_that_the_judge_turned_down_is_a_gap_whatever_the_limit(world, docs):
    cambium = world.open(docs, CAMBIUM_JUDGE_COMMAND=shlex.join(["echo", '{"verdicts": []}']))
    query = "invoice attachment size limits"
    assert len(cambium.call("recall", query=query, judge=False)["results"]) > 1
    assert cambium.call("recall", query=query, limit=1)["no_confident_match"]
    assert [gap["status"] for gap in cambium.call("knowledge_gaps")["gaps"]] == ["not_written_down"]
