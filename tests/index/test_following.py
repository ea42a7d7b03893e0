"""The index follows the stores, survives damage, and never repeats work."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from benchmarks import datasets
from tests.support.world import BIN, ids, local_file, local_items, write_local

NOTE = "The staging database is wiped every Sunday night and restored from an anonymised dump."
PARAPHRASE = "why did my data disappear from the staging db over the weekend?"
LEDGER = [item.stored() for item in datasets.project("ledger").items[:12]]


def embedded(client):
    return client.call("status")["index"]["texts_embedded_by_this_process"]


def vector_file(clone):
    [path] = (clone / ".cambium" / "index").glob("embeddings-*.sqlite")
    return path


def test_one_process_sees_anothers_capture_hand_edit_and_deprecation(hybrid):
    clone = hybrid.project()
    reader, writer = hybrid.serve(clone), hybrid.open(clone)
    assert reader.call("recall", query=PARAPHRASE)["no_confident_match"]
    item = writer.call("capture", content=NOTE)["item"]
    assert ids(reader.call("recall", query=PARAPHRASE)["results"]) == [item["id"]]

    write_local(clone, [item | {"content": "Office plants are watered by the cleaners on Fridays."}])
    assert reader.call("recall", query=PARAPHRASE)["no_confident_match"]
    assert ids(reader.call("recall", query="who waters the plants in the office?")["results"]) == [item["id"]]

    writer.call("deprecate", item_id=item["id"])
    reply = reader.call("recall", query="who waters the plants in the office?")
    assert reply["results"] + reply["weak_matches"] == []

    [server] = [child for child in psutil.Process().children() if "cambium-mcp" in " ".join(child.cmdline())]
    assert not any("libtorch" in mapped.path for mapped in server.memory_maps())
    assert [path.name for path in Path.home().iterdir()] == [".gitconfig"]  # no library left a telemetry id


def test_only_new_text_is_embedded(hybrid):
    clone = hybrid.clone(hybrid.remote())
    write_local(clone, LEDGER)
    cambium = hybrid.open(clone)
    cambium.call("recall", query="webhooks")
    before = embedded(cambium)
    item_id = cambium.call("capture", content=NOTE, asks=["my test rows are gone"])["item"]["id"]
    cambium.call("recall", query=PARAPHRASE)
    assert embedded(cambium) == before + 2

    for tool in ("endorse", "verify_entry", "promote"):
        cambium.call(tool, item_id=item_id)
    assert cambium.call("recall", query=PARAPHRASE)["results"][0]["scope"] == "team"
    assert embedded(cambium) == before + 2


def test_reindex_counts_what_it_embedded_reused_and_removed(hybrid):
    clone = hybrid.project()

    def counts(*options):
        reply = json.loads(hybrid.cli(clone, "reindex", "--json", *options).stdout)
        return reply["embedded"], reply["reused"], reply["removed"]

    write_local(clone, [{"id": str(n), "content": f"Note number {n}."} for n in range(5)])
    assert counts() == (5, 0, 0)
    write_local(clone, [{"id": str(n), "content": f"Note number {n}."} for n in range(2, 6)])
    assert counts() == (1, 3, 2)
    assert counts("--full") == (4, 0, 0)


DAMAGE = {
    "flipped bytes": lambda path: path.write_bytes(bytes(byte ^ 0x55 for byte in path.read_bytes())),
    "zeros": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:1000]),
    "emptied": lambda path: path.write_bytes(b""),
    "folder deleted": lambda path: shutil.rmtree(path.parent),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_gives_the_same_answers(hybrid, damage):
    clone = hybrid.project()
    write_local(clone, [*LEDGER[:4], {"id": "it", "content": NOTE}])
    running = hybrid.open(clone)
    expected = running.call("recall", query=PARAPHRASE)["top_relevance"]
    DAMAGE[damage](vector_file(clone))
    assert running.call("recall", query=PARAPHRASE)["top_relevance"] == expected
    running.call("capture", content="Lunch is at noon.")
    for cambium in (running, hybrid.open(clone)):
        reply = cambium.call("recall", query=PARAPHRASE)
        assert (ids(reply["results"]), reply["retrieval"], reply["warnings"]) == (["it"], "hybrid", [])


def test_an_index_that_cannot_be_saved_serves_from_memory_and_says_so(hybrid):
    clone = hybrid.project()
    write_local(clone, [{"id": "it", "content": NOTE}])
    (clone / ".cambium" / "index").write_text("a file in the folder's place", encoding="utf-8")
    reply = hybrid.open(clone).call("recall", query=PARAPHRASE)
    assert ids(reply["results"]) == ["it"]
    assert "could not be saved" in reply["warnings"][0]


def test_two_servers_and_a_reindex_work_together(hybrid):
    clone = hybrid.project()
    write_local(clone, [{"id": "it", "content": NOTE}] + [{"id": str(n), "content": f"Port {n}."} for n in range(400)])
    with ThreadPoolExecutor() as pool:
        reindexing = pool.submit(hybrid.cli, clone, "reindex", "--json")
        servers = [hybrid.serve(clone), hybrid.serve(clone)]
        captured = [server.call("capture", content=f"Written by server {n}.") for n, server in enumerate(servers)]
        assert json.loads(reindexing.result().stdout)["status"] == "indexed"
    assert {reply["item"]["id"] for reply in captured} <= local_items(clone).keys()
    for server in servers:
        reply = server.call("recall", query=PARAPHRASE)
        assert (ids(reply["results"]), reply["retrieval"]) == (["it"], "hybrid")


def test_a_large_store_with_no_index_serves_by_keyword_at_once_and_resumes_after_a_stop(hybrid):
    clone = hybrid.project()
    write_local(
        clone, [{"id": "it", "content": NOTE}] + [{"id": str(n), "content": f"Port {n}."} for n in range(20_000)]
    )
    server = hybrid.serve(clone)
    assert server.call("capture", content="Lunch is at noon.")["status"] == "captured"
    reply = server.call("recall", query="staging database wiped")
    assert (ids(reply["results"]), reply["retrieval"]) == (["it"], "keyword")
    assert "keyword-only" in reply["warnings"][0]
    while (done := server.call("status")["index"]["embedded"]) < 64:
        pass
    server.close()
    assert 20_000 > hybrid.open(clone).call("status")["index"]["embedded"] >= done


def test_the_server_exits_when_its_input_closes_while_it_indexes(hybrid):
    clone = hybrid.project()
    write_local(clone, [{"id": str(n), "content": f"Port {n}."} for n in range(6_000)])
    with subprocess.Popen([BIN / "cambium-mcp"], cwd=clone, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        while not any((clone / ".cambium" / "index").glob("embeddings-*.sqlite")):
            with pytest.raises(subprocess.TimeoutExpired):
                server.wait(0.05)
        assert server.communicate(timeout=30)[0] == b""
    assert server.returncode == 0
    assert len(json.loads(local_file(clone).read_bytes())["items"]) == 6_000
