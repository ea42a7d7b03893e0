"""This measures the HTTP server under load, with one client and then many, each asking again once it is answered.

    python -m benchmarks.http_load --against 6974507 --data FOLDER

The clients send MCP's requests as ready-made bytes, since the SDK's client would take more CPU than the server does.
"""

import argparse
import asyncio
import itertools
import json
import math
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypedDict
from urllib.parse import urlsplit

import httpx2
import psutil

_READY_SECONDS = 3600  # it may have to embed the whole store
_CALL_SECONDS = 30
_REVISION = "2026-07-28"
_META = {"io.modelcontextprotocol/protocolVersion": _REVISION, "io.modelcontextprotocol/clientCapabilities": {}}
_HEAD = (
    "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAccept: application/json, text/event-stream\r\n"
    f"Content-Type: application/json\r\nMCP-Protocol-Version: {_REVISION}\r\nMcp-Method: tools/call\r\n"
    "Mcp-Name: recall\r\nAuthorization: Bearer %b\r\nContent-Length: %d\r\n\r\n%b"
).encode()
_LENGTH = re.compile(rb"content-length: (\d+)")
_RETRIEVAL = re.compile(rb'"retrieval":"(\w+)"')  # in the structured content, since the text's quotes are escaped


class Load(TypedDict):
    """These are the figures of one run."""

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
    """These are the figures of one server."""

    single: Load
    concurrent: Load
    throughput_ratio: float  # concurrent to single


def measure(
    clone: Path,
    environment: Mapping[str, str],
    queries: Sequence[str],
    seconds: float = 60,
    clients: int = 32,
    warm_seconds: float = 0,
) -> HttpLoad:
    """Start a server on loopback in `clone`, and run each load for `seconds`. `environment` is the whole of its own."""
    if not queries:
        raise ValueError("The load needs at least one query.")
    tokens = [secrets.token_hex(16) for _ in range(clients)]
    settings = {
        "CAMBIUM_HTTP_TOKENS": ",".join(f"bot-{number}:{token}" for number, token in enumerate(tokens)),
        "CAMBIUM_HTTP_RATE_PER_MINUTE": "1000000",  # the limiter does its work, and is never what is measured
    }
    asked = itertools.cycle(map(_body, queries))
    with serving(clone, {**environment, **settings}) as (url, server):
        asyncio.run(_load(url, server, tokens, asked, warm_seconds))
        single = asyncio.run(_load(url, server, tokens[:1], asked, seconds))
        concurrent = asyncio.run(_load(url, server, tokens, asked, seconds))
    ratio = concurrent["throughput"] / single["throughput"] if single["calls"] else math.nan
    return {"single": single, "concurrent": concurrent, "throughput_ratio": round(ratio, 2)}


@contextmanager
def serving(clone: Path, environment: Mapping[str, str], *options: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-P", "-m", "cambium", "serve", "--http", "--port", "0", *options]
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
    url: str, server: psutil.Process, tokens: Sequence[str], bodies: Iterator[bytes], seconds: float
) -> Load:
    latencies: list[float] = []
    errors: list[str] = []
    modes: Counter[str] = Counter()
    address = urlsplit(url)

    async def ask_on_one_connection(token: bytes, until: float) -> None:
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        head = b""
        with closing(writer):
            while b"connection: close" not in head and (sent := time.perf_counter()) < until:
                body = next(bodies)
                writer.write(_HEAD % (token, len(body), body))
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                response = await reader.readexactly(int(_LENGTH.findall(head)[0]))
                if mode := _RETRIEVAL.search(response):
                    latencies.append(time.perf_counter() - sent)
                    modes[mode[1].decode()] += 1
                else:
                    errors.append(response.decode(errors="replace"))

    async def keep_asking(token: str, until: float) -> None:
        while time.perf_counter() < until:
            try:
                await asyncio.wait_for(ask_on_one_connection(token.encode(), until), seconds + _CALL_SECONDS)
            except (OSError, EOFError) as error:
                errors.append(repr(error))

    began, cpu_before = time.perf_counter(), _cpu_seconds(server)
    await asyncio.gather(*(keep_asking(token, began + seconds) for token in tokens))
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


def _body(query: str) -> bytes:
    params = {"name": "recall", "arguments": {"query": query}, "_meta": _META}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()


def _cpu_seconds(server: psutil.Process) -> float:
    """Return the time that the server and its workers have used."""
    total = 0.0
    for process in (server, *server.children()):
        with suppress(psutil.NoSuchProcess):  # a git command that has just ended
            total += sum(process.cpu_times()[:2])
    return total


def _percentile_ms(ordered: Sequence[float], share: float) -> float:
    return round(1000 * ordered[math.ceil(share * len(ordered)) - 1], 2) if ordered else math.nan


def _code_of(release: str, folder: Path) -> Path:
    """Return the folder of a release's source, which is unpacked there if `release` is a commit."""
    if Path(release).is_dir():
        return Path(release).absolute()
    archive = folder / "release.tar"
    subprocess.run(["git", "archive", "--output", archive, release], cwd=Path(__file__).parents[1], check=True)
    subprocess.run(["tar", "-xf", archive], cwd=folder, check=True)
    return folder


def main() -> None:
    from benchmarks.scratch import MODEL_CACHE, WORK
    from benchmarks.speed import sites, texts, yardsticks
    from cambium_models.running.encoder import ProfileEncoder

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", metavar="RELEASE", help="a commit, or a folder that holds an unpacked release")
    parser.add_argument("--size", type=int, default=10_000, help="how many items")
    parser.add_argument("--data", type=Path, help="a folder of public sets, for real text")
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--vectors", type=Path, default=WORK / "speed", help="where vectors are kept between runs")
    options = parser.parse_args()
    source, encoder = texts.load(options.data), ProfileEncoder(yardsticks.PROFILE, MODEL_CACHE)
    rates = []
    for release in ["", *filter(None, [options.against])]:
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as unpacked:
            place = sites.build(Path(scratch), source, options.size, encoder, options.vectors)
            environment = place.environment
            if release:
                code = _code_of(release, Path(unpacked))
                environment["PYTHONPATH"] = os.pathsep.join(
                    str(code / name) for name in ("", "index", "models", "system")
                )
                shutil.rmtree(place.clone / ".cambium" / "index", ignore_errors=True)  # it makes its own
            figures = measure(
                place.clone, environment, source.queries, options.seconds, warm_seconds=options.seconds / 5
            )
        print(release or "present", json.dumps(figures), flush=True)
        rates.append(figures["concurrent"]["throughput"])
    if options.against:
        print(f"With 32 clients, the present code answers {rates[0] / rates[1]:.2f} times as many calls a second.")


if __name__ == "__main__":
    main()
