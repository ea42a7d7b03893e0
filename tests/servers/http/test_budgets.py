"""Every byte of a tool list or a reply takes room in an agent's context."""

import json
import statistics

from cambium.notes.items import new_item
from cambium.tools import TOOLS
from tests.servers.http.conftest import ROOT
from tests.support.world import write_local

LEDGER = ROOT / "benchmarks" / "notes" / "ledger"


def size(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def rows(name):
    return [json.loads(line) for line in (LEDGER / name).read_bytes().splitlines()]


def test_all_descriptions_and_input_schemas_take_under_15_kb(world):
    tools = world.serve(world.project()).tools()
    assert {tool.name for tool in tools} == TOOLS.keys()
    assert sum(size(tool.description) + size(tool.input_schema) for tool in tools) < 15_000


def test_a_typical_reply_with_five_hits_takes_under_3_kb(world):
    clone = world.project("ledger")
    notes = [
        new_item(note["content"], agent="agent-a", project="ledger", **{f: note[f] for f in ("kind", "why", "tags")})
        for note in rows("notes.jsonl")
    ]
    write_local(clone, [note.stored() for note in notes])
    cambium = world.open(clone)
    replies = [cambium.call("recall", query=query["text"]) for query in rows("queries.jsonl")]
    five_hits = [reply for reply in replies if reply["results"] and len(reply["results"] + reply["weak_matches"]) == 5]
    assert len(five_hits) >= 5
    assert statistics.median(map(size, five_hits)) < 3_000

    # The dearest case: all five are confident, so each comes whole.
    whole = [cambium.call("recall", query=note.id)["results"][0] for note in notes]
    envelope = five_hits[0] | {"weak_matches": [], "warnings": []}
    sizes = [size(envelope | {"results": whole[start : start + 5]}) for start in range(len(whole) - 4)]
    assert statistics.median(sizes) < 3_000
