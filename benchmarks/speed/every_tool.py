"""This times every tool through MCP, HTTP and the command line, and every other command, on a small and a large store.

    python -m benchmarks.speed.every_tool [--data FOLDER] [--sizes 100 50000]

Each call is made once, in a server that is warm. The command line has no server beside it.
"""

import argparse
import json
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx2
from anyio.from_thread import start_blocking_portal

from benchmarks import http_load
from benchmarks.scratch import MODEL_CACHE, WORK
from benchmarks.speed import serving, sites, texts, yardsticks
from benchmarks.speed.sites import Site
from cambium_models.running.encoder import ProfileEncoder

Ask = Callable[[str, dict[str, Any]], dict[str, Any]]
Times = dict[str, float]  # in milliseconds

_POSITIONAL = {"merge": 2, "import_memory": 2, "dismiss": 0, "knowledge_gaps": 0}
_COMMANDS = ("sync", "doctor", "reindex", "prepare")


def session(ask: Ask, place: Site, name: str) -> Times:
    """Take a new note through its whole life, and ask for every report."""
    times: Times = {}

    def timed(tool: str, **arguments: Any) -> dict[str, Any]:
        began = time.perf_counter()
        reply = ask(tool, arguments)
        times[tool] = (time.perf_counter() - began) * 1000
        assert "error" not in reply, (tool, reply)
        return reply

    note = timed("capture", content=f"The {name} queue is drained before each deploy.")["item"]["id"]
    twin = timed("capture", content=f"Drain the {name} queue first, then deploy.")["item"]["id"]
    timed("record_need", content=f"Who owns the {name} queue?")
    timed("recall", query=f"when is the {name} queue drained")
    timed("get_item", item_id=note)
    timed("revise", item_id=note, why="Jobs are lost otherwise.")
    timed("undo", item_id=note)
    timed("merge", item_id=twin, into=note)
    timed("feedback", query=f"jobs of {name} vanish on release", item_id=note)
    timed("endorse", item_id=note)
    timed("verify_entry", item_id=note)
    timed("promote", item_id=note)
    timed("generalize", item_id=note, org_content=f"Drain a {name} queue before a deploy.")
    timed("deprecate", item_id=note)
    timed("dismiss", query=serving.WARM_UP_QUERY)
    for tool in ("knowledge_gaps", "review_promotions", "stale_report", "session_primer", "export_markdown", "status"):
        timed(tool)
    timed("distill")
    records = place.clone / f"{name}.json"
    records.write_text(json.dumps([{"content": f"{name} record {n}"} for n in range(10)]), encoding="utf-8")
    if name != "http":  # which reads no files for its callers
        timed("import_memory", source="json", path=str(records))
    return times


def over_mcp(place: Site) -> Times:
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(serving.warm(place)) as client:

        def ask(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
            return portal.call(client.call_tool, tool, arguments).structured_content or {}

        return session(ask, place, "mcp")


def over_http(place: Site) -> Times:
    token = secrets.token_hex(16)
    environment = place.environment | {"CAMBIUM_HTTP_TOKENS": f"bot:{token}"}
    with (
        http_load.serving(place.clone, environment, "--writable") as (url, _),
        httpx2.Client(headers={"Authorization": f"Bearer {token}"}, timeout=600, trust_env=False) as client,
    ):
        root = url.removesuffix("/mcp")
        return session(lambda tool, arguments: client.post(f"{root}/v1/{tool}", json=arguments).json(), place, "http")


def by_command(place: Site) -> Times:
    def run(*arguments: str) -> bytes:
        program = Path(sys.executable).with_name("cambium")
        return subprocess.run([program, *arguments], cwd=place.clone, env=place.environment, capture_output=True).stdout

    def ask(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return dict(json.loads(run(tool.replace("_", "-"), *_words(tool, arguments), "--json")))

    return session(ask, place, "command") | dict(zip(_COMMANDS, yardsticks.times(run, _COMMANDS), strict=True))


def _words(tool: str, arguments: dict[str, Any]) -> Iterator[str]:
    for place, (name, value) in enumerate(arguments.items()):
        yield value if place < _POSITIONAL.get(tool, 1) else f"--{name.replace('_', '-')}={value}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 50_000])
    parser.add_argument("--data", type=Path, help="a folder of public sets, for real text")
    options = parser.parse_args()
    encoder, source = ProfileEncoder(yardsticks.PROFILE, MODEL_CACHE), texts.load(options.data)
    columns: dict[str, Times] = {}
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            place = sites.build(Path(folder), source, size, encoder, WORK / "speed")
            for front, measure in (("MCP", over_mcp), ("HTTP", over_http), ("CLI", by_command)):
                columns[f"{front}, {size:,}"] = measure(place)
    print(f"| Milliseconds | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for tool in dict.fromkeys(tool for times in columns.values() for tool in times):
        print(
            f"| {tool} | {' | '.join(f'{times[tool]:,.0f}' if tool in times else '' for times in columns.values())} |"
        )


if __name__ == "__main__":
    main()
