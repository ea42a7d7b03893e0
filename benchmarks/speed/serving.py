"""What a client sees of a server, through a real MCP client on stdio. Times are in milliseconds."""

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

from benchmarks.speed import sites
from benchmarks.speed.sites import Site

_WARM_UP_CALLS = 30
_CAPTURE_PAUSE = 0.25  # seconds; far faster than an agent works
EMPTY = StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name("empty_server.py"))])


def server(place: Site, **settings: str) -> StdioServerParameters:
    command = str(Path(sys.executable).with_name("cambium-mcp"))
    return StdioServerParameters(command=command, cwd=place.clone, env=place.environment | settings)


async def call(client: Client, tool: str, **arguments: Any) -> tuple[float, dict[str, Any]]:
    began = time.perf_counter()
    result = await client.call_tool(tool, arguments)
    elapsed = (time.perf_counter() - began) * 1000
    assert not result.is_error, result.content
    return elapsed, result.structured_content or {}


async def recalls(client: Client, queries: Iterable[str]) -> list[float]:
    times = []
    for query in queries:
        elapsed, reply = await call(client, "recall", query=query)
        assert reply["retrieval"] == "hybrid", reply["warnings"]
        times.append(elapsed)
    return times


@asynccontextmanager
async def warm(parameters: StdioServerParameters) -> AsyncIterator[Client]:
    async with Client(parameters) as client:
        while (await call(client, "recall", query="is the index ready"))[1]["retrieval"] != "hybrid":
            await anyio.sleep(0.05)
        await recalls(client, sites.queries()[-_WARM_UP_CALLS:])
        yield client


def resident_megabytes() -> float:
    """Of the largest server that this process has started."""
    return max(child.memory_info().rss for child in psutil.Process().children()) / 2**20


async def start_up(parameters: StdioServerParameters, *, then_recall: bool) -> tuple[float, float]:
    """From spawning the server to its handshake, and to its first hybrid recall."""
    began = time.perf_counter()
    async with Client(parameters, mode="legacy") as client:
        handshake = time.perf_counter()
        while then_recall and (await call(client, "recall", query="builds hang"))[1]["retrieval"] != "hybrid":
            await anyio.sleep(0.02)
        return (handshake - began) * 1000, (time.perf_counter() - began) * 1000


async def capture(client: Client, number: int) -> tuple[float, str]:
    """The time that it took, and an ask of the new item."""
    [item] = sites.items(1, 1_000_001 + 2 * number)
    elapsed, _ = await call(client, "capture", content=item.content, why=item.why, tags=item.tags, asks=item.asks)
    return elapsed, item.asks[0]


async def capture_then_recall(client: Client, rounds: int) -> float:
    times = []
    for number in range(rounds):
        elapsed, ask = await capture(client, number)
        times.append(elapsed + (await recalls(client, [ask]))[0])
    return float(np.median(times))


async def disturbed(place: Site, queries: list[str]) -> list[float]:
    """Recall times while another server captures, and each fetch and push takes two seconds."""
    place.slow_remotes(2)
    parameters = server(place, CAMBIUM_SYNC_SECONDS="1")

    async def keep_capturing(writer: Client) -> None:
        for number in range(1_000, 100_000):
            await capture(writer, number)
            await anyio.sleep(_CAPTURE_PAUSE)

    async with warm(parameters) as reader, warm(parameters) as writer, anyio.create_task_group() as tasks:
        tasks.start_soon(keep_capturing, writer)
        times = await recalls(reader, queries)
        tasks.cancel_scope.cancel()
    place.slow_remotes(0)
    return times
