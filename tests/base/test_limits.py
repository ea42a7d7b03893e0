"""Input past each stated limit, sent to a real server whose memory is capped."""

import json
import sys
from contextlib import closing

import psutil
import pytest

from cambium.base import limits
from tests.support.counting import NOTE
from tests.support.world import git, local_items, write_local

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps another process with prlimit")
MB = 2**20


def capped_server(world, clone, spare_bytes):
    """A warm server that can take only so much more memory."""
    others = set(psutil.Process().children())
    server = world.serve(clone, MALLOC_ARENA_MAX=1)
    server.call("recall", query="repotting orchids")
    [process] = set(psutil.Process().children()) - others
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + spare_bytes,) * 2)
    return server


def nested(depth):
    return "[" * depth + "]" * depth


def test_input_past_each_limit_is_refused_by_name_and_the_server_lives(world):
    project = world.project()
    write_local(project, [NOTE])
    imports = {"deep.json": nested(5_000_000), "deep.jsonl": f'{{"content": "x", "more": {nested(64)}}}'}
    for name, text in imports.items():
        (project / name).write_text(text, encoding="utf-8")
    for name in ("huge.json", "huge.md", "huge.csv"):
        with (project / name).open("wb") as file:
            file.truncate(200 * MB + 1)
    item, far = {"item_id": NOTE["id"]}, "word " * MB
    refusals = [
        ("64 KB", "capture", {"content": "x" * (64 * 1024 + 1)}),
        ("64 KB", "capture", {"content": "é" * 20_000, "why": "é" * 20_000}),
        ("64 KB", "capture", {"content": far}),
        ("64 KB", "record_need", {"content": far}),
        ("64 KB", "revise", item | {"content": far}),
        ("64 KB", "endorse", item | {"note": far}),
        ("64 KB", "deprecate", item | {"reason": far}),
        ("64", "capture", {"content": "x", "tags": [f"t{number}" for number in range(65)]}),
        ("64", "capture", {"content": "x", "tags": " ".join(map(str, range(100_000)))}),
        ("300", "capture", {"content": "x", "asks": ["x" * 301]}),
        ("10", "capture", {"content": "x", "asks": [f"ask {number}" for number in range(11)]}),
        ("8,000", "recall", {"query": "x" * 8_001}),
        ("8,000", "recall", {"query": far}),
        ("8,000", "feedback", {"query": far, "helpful": False}),
        ("64", "capture", {"content": "x", "tags": json.loads(nested(64))}),
        ("64", "import_memory", {"source": "json", "path": "deep.json"}),
        ("64", "import_memory", {"source": "json", "path": "deep.jsonl"}),
        ("200 MB", "import_memory", {"source": "json", "path": "huge.json"}),
        ("200 MB", "import_memory", {"source": "markdown", "path": "huge.md"}),
        ("200 MB", "import_memory", {"source": "csv", "path": "huge.csv"}),
    ]
    server = capped_server(world, project, 150 * MB)
    for limit, tool, arguments in refusals:
        assert limit in server.call(tool, **arguments).get("error", "").partition("limit")[2], (tool, limit)
    assert local_items(project) == {NOTE["id"]: NOTE}

    at_the_limits = {"tags": [f"t{number}" for number in range(64)], "asks": ["x" * 300]}
    assert server.call("capture", content="x", **at_the_limits)["status"] == "captured"
    assert server.call("capture", content="x" * 64 * 1024)["status"] == "captured"
    assert "error" not in server.call("recall", query="x" * 8_000)


def test_a_shared_file_that_would_pass_its_limit_is_refused(world, remote):
    # In a field that is not indexed, which spares the test the time.
    nearly_full = {"items": [NOTE | {"attachment": "x" * (limits.SHARED_FILE_BYTES - 1_000)}]}
    world.commit_to(remote, "cambium", {"knowledge.json": json.dumps(nearly_full, indent=2)})
    tip, clone = git(remote, "rev-parse", "cambium"), world.clone(remote)
    write_local(clone, [{"id": "k-0000bbbb", "content": "word " * 400}])
    with closing(capped_server(world, clone, 1_000 * MB)) as server:
        assert "limit of 95 MB" in server.call("promote", item_id="k-0000bbbb", force=True)["error"]
    assert (git(remote, "rev-parse", "cambium"), list(local_items(clone))) == (tip, ["k-0000bbbb"])
