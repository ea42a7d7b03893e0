import json
import time

from cambium.runtime.search import Search
from cambium.tools import TOOLS
from cambium_index.vectors.embeddings import EmbeddingCache
from tests.importers.support import copy_context
from tests.support.world import local_items


def write_export(path, count):
    path.write_text("".join(f'{{"text": "Note number {number}"}}\n' for number in range(count)), encoding="utf-8")


def test_a_long_import_reports_rising_progress_over_mcp(world, project):
    write_export(project / "export.jsonl", 2_500)
    seen = []

    async def on_progress(done, total, message):
        seen.append(done)

    reply = world.serve(project).call("import_memory", on_progress, source="json", path="export.jsonl")
    assert (reply["imported"], len(reply["items"])) == (2_500, 20)
    assert "next_step" not in reply
    assert len(seen) >= 4 and seen == sorted(set(seen))


def test_a_command_shows_progress_loads_no_model_and_points_to_reindex(world, project):
    write_export(project / "export.jsonl", 300)
    settings = {"CAMBIUM_MODEL": "default", "PYTHONPROFILEIMPORTTIME": "1"}
    done = world.cli(project, "import-memory", "json", "export.jsonl", "--json", **settings)
    assert "cambium reindex" in json.loads(done.stdout)["next_step"]
    assert "Importing: 50%" in done.stderr
    assert "cambium.importers.ingest" in done.stderr and "cambium_index.serving.engine" not in done.stderr


def test_a_server_embeds_what_it_distilled_unasked_and_finds_it_by_paraphrase(hybrid, clone):
    copy_context(clone)
    server = hybrid.serve(clone)
    server.call("distill")
    deadline = time.monotonic() + 120
    while not any(len(EmbeddingCache(path, 0)) for path in clone.glob(".cambium/index/embeddings-*.sqlite")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    reply = server.call("recall", query="how long must we hold on to old bills?")
    first = [*reply["results"], *reply["weak_matches"]][0]
    assert local_items(clone)[first["id"]]["source"]["ref"] == "dec-003"


def test_status_answers_even_if_the_index_fails(clone, cambium, monkeypatch):
    def fail(self):
        raise RuntimeError("no index")

    copy_context(clone)
    monkeypatch.setattr(Search, "follow", fail)
    reply = cambium.call("status")
    assert reply["substrates"]["context_keeper"] == {"found": True, "path": str(clone / ".context")}
    assert "no index" in reply["warnings"][0]


def test_the_two_tools_cost_a_model_little_to_read():
    tools = TOOLS["distill"], TOOLS["import_memory"]
    assert sum(len(tool.description + json.dumps(tool.input_schema)) for tool in tools) < 1_300
