"""The HTTP server under load: one real MCP client, then many at once, each asking again as soon as it is answered."""

import asyncio
import itertools
import math
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import TypedDict

import httpx2
import psutil
from mcp import Client
from mcp.client.oauth import BearerAuth

_READY_SECONDS = 600  # it may have to embed the whole store
_CALL_SECONDS = 30


class Load(TypedDict):
    clients: int
    seconds: float
    calls: int  # that were answered
    errors: int
    first_error: str
    throughput: float  # answered calls a second
    p50_ms: float
    p99_ms: float
    server_cpu_ms_per_call: float  # unlike the rest, it leaves out the share of the cores that the clients take
    retrieval: dict[str, int]  # answered calls by mode: a run that fell back to keywords measures something else


class HttpLoad(TypedDict):
    single: Load
    concurrent: Load
    throughput_ratio: float  # concurrent to single


def measure(
    clone: Path, environment: Mapping[str, str], queries: Sequence[str], seconds: float = 60, clients: int = 32
) -> HttpLoad:
    """Start a server on loopback in `clone`, and run each load for `seconds`. `environment` is the whole of its own."""
    if not queries:
        raise ValueError("The load needs at least one query.")
    tokens = [secrets.token_hex(16) for _ in range(clients)]
    settings = {
        "CAMBIUM_HTTP_TOKENS": ",".join(f"bot-{number}:{token}" for number, token in enumerate(tokens)),
        "CAMBIUM_HTTP_RATE_PER_MINUTE": "1000000",  # the limiter does its work, and is never what is measured
    }
    asked = itertools.cycle(queries)
    with _serving(clone, {**environment, **settings}) as (url, server):
        single = asyncio.run(_load(url, server, tokens[:1], asked, seconds))
        concurrent = asyncio.run(_load(url, server, tokens, asked, seconds))
    ratio = concurrent["throughput"] / single["throughput"] if single["calls"] else math.nan
    return {"single": single, "concurrent": concurrent, "throughput_ratio": round(ratio, 2)}


@contextmanager
def _serving(clone: Path, environment: Mapping[str, str]) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-P", "-m", "cambium", "serve", "--http", "--port", "0"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, cwd=clone, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            assert server.stdout
            url = server.stdout.readline().strip().rpartition(" ")[2]
            if not (url and _becomes_ready(url)):
                log.seek(0)
                raise RuntimeError(f"The server did not get ready:\n{log.read().decode(errors='replace')}")
            yield url, psutil.Process(server.pid)
        finally:
            server.terminate()


def _becomes_ready(url: str) -> bool:
    deadline = time.monotonic() + _READY_SECONDS
    with httpx2.Client(timeout=_READY_SECONDS, trust_env=False) as probe:
        while not probe.get(url.removesuffix("/mcp") + "/readyz").is_success:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.2)
    return True


async def _load(
    url: str, server: psutil.Process, tokens: Sequence[str], queries: Iterator[str], seconds: float
) -> Load:
    latencies: list[float] = []
    errors: list[str] = []
    modes: Counter[str] = Counter()

    async def keep_asking(client: Client, until: float) -> None:
        while (sent := time.perf_counter()) < until:
            try:
                reply = (await client.call_tool("recall", {"query": next(queries)})).structured_content
            except Exception as error:
                reply = {"error": repr(error)}
            if "error" in reply:
                errors.append(reply["error"])
            else:
                latencies.append(time.perf_counter() - sent)
                modes[reply["retrieval"]] += 1

    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(_client(url, token)) for token in tokens]
        began, cpu_before = time.perf_counter(), _cpu_seconds(server)
        await asyncio.gather(*(keep_asking(client, began + seconds) for client in clients))
        elapsed, cpu = time.perf_counter() - began, _cpu_seconds(server) - cpu_before
    latencies.sort()
    return Load(
        clients=len(tokens),
        seconds=round(elapsed, 2),
        calls=len(latencies),
        errors=len(errors),
        first_error=errors[0] if errors else "",
        throughput=round(len(latencies) / elapsed, 1),
        p50_ms=_percentile_ms(latencies, 0.5),
        p99_ms=_percentile_ms(latencies, 0.99),
        server_cpu_ms_per_call=round(1000 * cpu / max(1, len(latencies)), 2),
        retrieval=dict(modes),
    )


def _client(url: str, token: str) -> Client:
    # No tool declares an output schema, so checking results would only add a listing of the tools.
    return Client(
        url,
        auth=BearerAuth(token),
        read_timeout_seconds=_CALL_SECONDS,
        validate_tool_results=False,
        keep_open_on_network_error=True,
    )


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _percentile_ms(ordered: Sequence[float], share: float) -> float:
    return round(1000 * ordered[math.ceil(share * len(ordered)) - 1], 2) if ordered else math.nan
