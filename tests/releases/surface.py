"""What one version of Cambium offers, as seen from outside, and what another has taken away."""

import json
import re
import secrets
import subprocess
from contextlib import closing, contextmanager
from html import unescape
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from tests.releases.support import RELEASES, Runner, recorded
from tests.support.world import write_local

_JSON_TYPES = ("string", "integer", "number", "boolean", "null", "object")
_LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def describe(code, world):
    project = world.project("surface")
    write_local(project, [{"id": "k-1", "content": "Send an idempotency key with every refund."}])
    written = code.run(project, "-m", "cambium.reference", world.folder / "reference.md")
    assert written.returncode == 0, written.stderr
    page = (world.folder / "reference.md").read_text(encoding="utf-8")
    with Runner(code) as runner:
        commands, api = _commands(runner, project), runner.ask(project, "api")
        command_replies = _command_replies(runner, project)
    hook_arguments = commands.get("cambium hook", {}).get("arguments", {})
    exit_codes = _exit_codes(code, project)  # before the review page, which links to the gap that this leaves
    replies = _replies(page)
    return {
        "tools": {
            tool["name"]: {"arguments": _arguments(tool["inputSchema"]), "reply": replies[tool["name"]]}
            for tool in _listed_tools(code, project)
        },
        "commands": commands,
        "exit_codes": exit_codes,
        "command_replies": command_replies,
        "hook_events": [event for argument in hook_arguments.values() for event in argument.get("choices", [])],
        "http": _http(code, project),
        "review_page": _review_page(code, project),
        "settings": _settings(page),
        "scripts": code.scripts,
        "python": api,
    }


def broken(old, new, path=""):
    """A line for each thing that `old` offered and `new` does not. Lists are sets, and may grow."""
    if isinstance(old, list):
        # A schema need not list the empty string; a test checks by calling that it is still accepted.
        return [f"{path}: {value!r} is gone" for value in old if value not in new and value != ""]
    if not isinstance(old, dict):
        relaxed = path.endswith("/required") and new is False
        return [] if old == new or relaxed else [f"{path} was {old!r}, and is {new!r}"]
    lines = []
    for key, value in old.items():
        if key in new:
            lines += broken(value, new[key], f"{path}/{key}")
        elif key != "choices":  # with no choices, any value will do
            lines.append(f"{path}/{key} is gone")
    if path.endswith("/arguments"):
        lines += [f"{path}/{key} is new and required" for key in new if key not in old and new[key]["required"]]
    elif "/arguments/" in path and "choices" in new and "choices" not in old:
        lines.append(f"{path} took any value, and now takes only {new['choices']}")
    return lines


@contextmanager
def _serving(code, project, *arguments, **settings):
    with code.start(project, *arguments, stderr=subprocess.DEVNULL, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def _listed_tools(code, project):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with _serving(code, project, *code.script("cambium-mcp")) as server:
        for message in (
            {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello},
            {"jsonrpc": "2.0", "method": "notifications/initialized"},
            _LIST_TOOLS,
        ):
            print(json.dumps(message), file=server.stdin, flush=True)
            if "id" in message:
                reply = json.loads(server.stdout.readline())
    return reply["result"]["tools"]


def _arguments(schema):
    found = {}
    for name, argument in schema.get("properties", {}).items():
        forms = argument.get("anyOf", [argument])
        default = argument.get("default")
        found[name] = {
            "types": sorted({kind for form in forms for kind in _schema_types(form)}),
            "required": name in schema.get("required", []),
            "default": None if default in ("", []) else default,  # each means that nothing was given
        }
        if choices := [value for form in forms for value in form.get("enum", []) if value]:
            found[name]["choices"] = choices
    return found


def _schema_types(form):
    kinds = form.get("type", "any")
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        yield from [f"[{inner}]" for inner in _schema_types(form.get("items", {}))] if kind == "array" else [kind]


def _settings(page):
    """With their defaults, from a table or a list."""
    rows = re.findall(r"^[-|] `([A-Z]+_[A-Z_]+)`(?: (?:\| |\(default )`(.*?)`)?", page, re.M)
    return {name: "" if default == "false" else default for name, default in rows}


def _replies(page):
    """By tool, then by the field's path. The names of the parts are left out, since no client sees them."""
    parts = dict(re.findall(r"^[-|] ([A-Z]\w+)(?::| \|) (`.*?)(?: \|)?$", page, re.M))

    def add_fields(found, prefix, text):
        for name, optional, kinds in re.findall(r"`(\w+)(\??)` ?(.*?)(?=, `|; or |$)", text):
            add(found, prefix + name, kinds or "string")
            if not optional:
                found[prefix + name]["always"] = True

    def add(found, path, kinds):
        field = found.setdefault(path, {"types": []})
        for kind in re.findall(r'\[.*\]|\{.*\}|"[^"]*"|\b(?!or\b)\w+', kinds):
            if kind.startswith("["):
                add(found, f"{path}[]", kind[1:-1])
                kind = "array"
            elif kind.startswith("{"):
                add(found, f"{path}.*", kind[1:-1].partition(": ")[2])
                kind = "object"
            elif kind.startswith('"'):
                field.setdefault("choices", []).append(json.loads(kind))
                kind = "string"
            elif kind in ("true", "false"):
                kind = "boolean"
            elif kind not in _JSON_TYPES:
                add_fields(found, f"{path}.", parts[kind])
                kind = "object"
            field["types"] = sorted({*field["types"], kind})

    replies = {}
    for section in page.split("\n### ")[1:]:
        if line := re.search(r"^Reply: (.*)\.$", section, re.M):
            add_fields(replies.setdefault(section.split()[0], {}), "", line[1])
    return replies


def _commands(runner, project, *words):
    """From `--help`, which unlike the reference also covers the tools' subcommands."""
    text = runner.printed(project, *words, "--help")
    found = {"arguments": {}, "flags": {}}
    commands = {" ".join(["cambium", *words]): found}
    for heading, body in re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", text, re.M):
        for position, row in enumerate(re.split(r"\n(?=  \S)", body)):
            term, meaning = [*re.split(r"\s{2,}", row.strip(), maxsplit=1), ""][:2]
            meaning = " ".join(meaning.split())
            if heading == "Options":
                flag = {"takes_value": bool(re.search(r" [^-/]", term)), **_choices(term)}
                if default := re.search(r"\[default: \(?(.*?)\)?[];]", meaning):
                    flag["default"] = default[1]
                found["flags"] |= dict.fromkeys(re.findall(r"(?<![\w-])--?\w[\w-]*", term), flag)
            elif heading == "Arguments":
                argument = {"position": position, "required": "required]" in meaning, **_choices(term)}
                found["arguments"][re.search(r"\w+", term)[0].lower()] = argument
            else:
                commands |= _commands(runner, project, *words, term)
    return commands


def _command_replies(runner, project):
    """The fields that `--json` prints for commands that are no tool. The reference does not list them."""
    (project / "queries.jsonl").write_text('{"query": "refund", "relevant": ["k-1"]}\n', encoding="utf-8")
    lines = (["init"], ["sync"], ["reindex"], ["doctor"], ["eval", "queries.jsonl"], ["install", "cursor", "--dry-run"])
    return {words[0]: sorted(json.loads(runner.printed(project, *words, "--json"))) for words in lines}


def _choices(term):
    listed = re.search(r"[\w-]+(\|[\w-]+)+", term)
    return {"choices": listed[0].split("|")} if listed else {}


def _exit_codes(code, project):
    return {
        "done": code.run(project, "-m", "cambium", "get-item", "k-1").returncode,
        "refused": code.cli(project, "promote", "k-1").returncode,
        "bad usage": code.cli(project, "recall").returncode,
        "no confident match": code.cli(project, "recall", "zebra xylophone quokka").returncode,
    }


@contextmanager
def _site(code, project, *arguments, **settings):
    """The address that the command prints, and a function that gives a request's status, address and body."""
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    def fetch(url, body=None, **headers):
        try:
            response = opener.open(Request(url, body, headers), timeout=60)
        except HTTPError as refusal:
            response = refusal
        with closing(response):
            endless = "event-stream" in response.headers.get("Content-Type", "")
            return response.status, response.url, "" if endless else response.read().decode()

    with _serving(code, project, *code.script("cambium"), *arguments, "--port", "0", **settings) as server:
        url = re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())
        assert url, f"cambium {' '.join(arguments)} printed no address"
        yield url[0], fetch


def _http(code, project):
    """A server lists no routes, so this tries those that its documentation or any release names."""
    documented = re.findall(r"`(?:GET |POST )?(/[a-z][\w/<>]*)`", (code.root / "docs/http.md").read_text("utf-8"))
    known = [route.split()[1] for release in RELEASES for route in recorded(release, "surface")["http"]["routes"]]
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    token = secrets.token_hex(16)  # the metrics need one
    headers["Authorization"] = f"Bearer {token}"
    with _site(code, project, "serve", "--http", CAMBIUM_HTTP_TOKENS=f"bot:{token}") as (url, fetch):
        routes = [
            f"{method} {path}"
            for path in sorted({*documented, *known})
            for method, body in (("GET", None), ("POST", b"{}"))
            if fetch(urljoin(url, path.replace("<tool>", "status")), body, **headers)[0] not in (404, 405, 500)
        ]
        tools = json.loads(fetch(url, json.dumps(_LIST_TOOLS).encode(), **headers)[2])["result"]["tools"]
        metrics = re.findall(
            r"^# TYPE (cambium_\w+)(?<!_created) ", fetch(urljoin(url, "/metrics"), **headers)[2], re.M
        )
    return {"routes": routes, "read_only_tools": sorted(tool["name"] for tool in tools), "metrics": sorted(metrics)}


def _review_page(code, project):
    """Follows links and forms from the first page. Paths are relative to the base, which is random."""
    routes, actions, seen = set(), set(), set()
    with _site(code, project, "ui", "--no-browser") as (url, fetch):
        base, origin = fetch(url)[1], urljoin(url, "/").rstrip("/")
        waiting = [("GET", base)]
        while waiting:
            method, address = waiting.pop()
            path = urlsplit(address).path.removeprefix(urlsplit(base).path)
            if (method, path) in seen or not address.startswith(base):
                continue
            seen.add((method, path))
            status, _, page = fetch(address, b"" if method == "POST" else None, Origin=origin)
            if status == 200 or (method == "POST" and status in (400, 403)):  # an empty form is refused
                routes.add(f"{method} /{path}")
            actions.update(re.findall(r'name="action" value="(\w+)"', page))
            for tag, target in re.findall(r'<((?:a|form)\b[^>]*?)\b(?:href|action)="([^"]*)"', page):
                waiting.append(("POST" if 'method="post"' in tag else "GET", urljoin(address, unescape(target))))
    return {"routes": sorted(routes), "actions": sorted(actions)}
