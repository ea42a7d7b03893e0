"""What a client sees of a server, through a real MCP client on stdio. Times are in milliseconds."""

import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import numpy as np
import psutil
from mcp import Client, StdioServerParameters

from benchmarks.speed.report import Figures
from benchmarks.speed.sites import Site
from benchmarks.speed.yardsticks import median_time, times
from cambium_models.running.encoder import ProfileEncoder

WARM_UP_QUERY = "builds hang"
_WARM_UP_CALLS = 20
_ROUNDS = 10  # a measure and its yardstick take turns, so that a busy moment hits both
_CAPTURE_PAUSE = 0.25  # seconds; far faster than an agent works
_EMPTY = StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name("empty_server.py"))])


async def start_up(place: Site, starts: int) -> Figures:
    """From spawning a server to its handshake and its first hybrid recall."""
    found = [(*await _started(_server(place)), *await _started(_EMPTY)) for _ in range(starts)]
    handshake, first_recall, empty_handshake, _ = np.median(found, axis=0).tolist()
    return {"handshake": handshake, "first_recall": first_recall, "empty_handshake": empty_handshake}


async def first_start(place: Site) -> Figures:
    """The one that parses the stores and makes the keyword index."""
    began = time.perf_counter()
    async with Client(_server(place), mode="legacy") as client:
        await _until_hybrid(client)
        elapsed = (time.perf_counter() - began) * 1000
        while place.size >= 1_000 and not any((place.clone / ".cambium" / "index").glob("segment-*/vectors-*")):
            await anyio.sleep(0.05)
        return {"first_recall_ever": elapsed}


async def recall(place: Site, encoder: ProfileEncoder, count: int) -> Figures:
    guesses = place.texts.guesses
    queries = place.texts.queries[:count]
    guessed = [query for query in place.texts.queries[count:] if query in guesses][: count // 2]

    def encode_both(query: str) -> None:
        for vector in [encoder.start_query(query), encoder.start_query(guesses[query])]:
            vector()

    found: dict[str, list[float]] = {
        name: [] for name in ("recall", "guess", "empty_call", "encoding", "encoding_both")
    }
    async with warm(place) as client, Client(_EMPTY) as empty:
        for start in range(_ROUNDS):
            part, guessed_part = queries[start::_ROUNDS], guessed[start::_ROUNDS]
            found["recall"] += await _recalls(client, part)
            found["encoding"] += times(encoder.query, part)
            found["empty_call"] += [(await _call(empty, "nothing", query=query))[0] for query in part]
            found["guess"] += [await _recall(client, query=query, guess=guesses[query]) for query in guessed_part]
            found["encoding_both"] += times(encode_both, guessed_part)
        await _call(client, "status")
        memory = max((child.memory_info() for child in psutil.Process().children()), key=lambda info: info.rss)
    return {f"{name}_p50": float(np.median(values)) for name, values in found.items()} | {
        "recall_p99": float(np.quantile(found["recall"], 0.99)),
        "resident_mb": memory.rss / 2**20,
        "private_mb": (memory.rss - getattr(memory, "shared", 0)) / 2**20,  # less the pages that files back
    }


async def command(place: Site, rounds: int = 15) -> Figures:
    """`cambium recall` beside a running server, and Python doing nothing."""

    def run(arguments: list[str]) -> None:
        done = subprocess.run(arguments, cwd=place.clone, env=place.environment, capture_output=True, check=False)
        assert done.returncode in (0, 3), done.stderr

    program = str(Path(sys.executable).with_name("cambium"))
    async with warm(place):
        commands = (
            ([program, "recall", query], [sys.executable, "-c", "pass"]) for query in place.texts.queries[:rounds]
        )
        ours, bare = np.median([times(run, pair) for pair in commands], axis=0).tolist()
    return {"command": ours, "bare_python": bare}


async def gaps(place: Site, asked: int = 1_000) -> Figures:
    """The list, in a new server and after a capture, of what so many distinct queries left in the log."""
    async with warm(place) as client:
        recalls = await _recalls(client, place.texts.queries[-asked - _WARM_UP_CALLS : -_WARM_UP_CALLS])
    async with warm(place) as client:
        await _capture(client, place, 0)
        first, reply = await _call(client, "knowledge_gaps")
        assert reply["gaps"]
        again, _ = await _call(client, "knowledge_gaps")
    return {"gaps_first": first, "gaps_again": again, "gaps_recall_p50": float(np.median(recalls))}


async def capture_then_recall(place: Site, rounds: int = 15) -> Figures:
    async with warm(place) as client:
        found = []
        for number in range(1, rounds + 1):
            elapsed, content = await _capture(client, place, number)
            found.append((elapsed, await _recall(client, query=content[:80])))
    capture, next_recall = np.median(found, axis=0).tolist()
    data = (place.clone / ".cambium" / "knowledge.json").read_bytes()
    write = median_time(lambda _: _write_durably(place.clone / "yardstick", data), range(rounds))
    return {"capture": capture, "recall_after_capture": next_recall, "durable_write": write}


async def disturbed(place: Site, count: int) -> Figures:
    """Recall while another server captures, and each fetch and push takes two seconds."""

    async def keep_capturing(writer: Client) -> None:
        for number in range(1_000, 100_000):
            await _capture(writer, place, number)
            await anyio.sleep(_CAPTURE_PAUSE)

    place.slow_remotes(2)
    eager = {"CAMBIUM_SYNC_SECONDS": "1"}
    async with warm(place, **eager) as reader, warm(place, **eager) as writer, anyio.create_task_group() as tasks:
        tasks.start_soon(keep_capturing, writer)
        found = await _recalls(reader, place.texts.queries[:count])
        tasks.cancel_scope.cancel()
    place.slow_remotes(0)
    return {"disturbed_p50": float(np.median(found)), "disturbed_p99": float(np.quantile(found, 0.99))}


def _server(place: Site, **settings: str) -> StdioServerParameters:
    program = str(Path(sys.executable).with_name("cambium-mcp"))
    return StdioServerParameters(command=program, cwd=place.clone, env=place.environment | settings)


@asynccontextmanager
async def warm(place: Site, **settings: str) -> AsyncIterator[Client]:
    async with Client(_server(place, **settings)) as client:
        await _until_hybrid(client)
        await _recalls(client, place.texts.queries[-_WARM_UP_CALLS:])
        yield client


async def _started(parameters: StdioServerParameters) -> tuple[float, float]:
    began = time.perf_counter()
    async with Client(parameters, mode="legacy") as client:
        handshake = time.perf_counter()
        if parameters is not _EMPTY:
            await _until_hybrid(client)
        return (handshake - began) * 1000, (time.perf_counter() - began) * 1000


async def _until_hybrid(client: Client) -> None:
    while (await _call(client, "recall", query=WARM_UP_QUERY))[1]["retrieval"] != "hybrid":
        await anyio.sleep(0.02)


async def _call(client: Client, tool: str, **arguments: Any) -> tuple[float, dict[str, Any]]:
    began = time.perf_counter()
    result = await client.call_tool(tool, arguments)
    elapsed = (time.perf_counter() - began) * 1000
    assert not result.is_error, result.content
    return elapsed, result.structured_content or {}


async def _recall(client: Client, **arguments: str) -> float:
    elapsed, reply = await _call(client, "recall", **arguments)
    assert reply["retrieval"] == "hybrid", reply["warnings"]
    return elapsed


async def _recalls(client: Client, queries: Iterable[str]) -> list[float]:
    return [await _recall(client, query=query) for query in queries]


async def _capture(client: Client, place: Site, number: int) -> tuple[float, str]:
    """The time that it took, and the new item's content."""
    [item] = place.texts.items(1, 1_000_000 + number)
    return (await _call(client, "capture", content=item.content))[0], item.content


def _write_durably(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
