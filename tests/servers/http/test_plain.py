import json
import subprocess
import sys

from jsonschema import Draft202012Validator

from cambium.tools import TOOLS
from tests.following.repos import DEPLOY, TOML, commit
from tests.servers.http.conftest import (
    PATIENCE,
    QUERY,
    ROOT,
    TOKEN_A,
    TOKEN_B,
    TOKENS,
    InThread,
    bearer,
    item,
    store_of,
)
from tests.support.world import git, ids, local_file, write_local


def test_each_outcome_has_its_status_and_the_shape_that_openapi_gives(world, team):
    remote, clone = team
    served = InThread(world, clone, writable=True, CAMBIUM_HTTP_TOKENS=TOKENS, CAMBIUM_HTTP_ACCESS="bot-b:read")
    document = served.http.get("/openapi.json", headers=bearer(TOKEN_A)).json()

    def check(expected, tool, token=TOKEN_A, **arguments):
        response = served.plain(tool, token, **arguments)
        assert response.status_code == expected, response.text
        described = document["paths"].get(f"/v1/{tool}", document["paths"]["/v1/recall"])["post"]["responses"]
        shape = described["200"] if expected == 200 else document["components"]["responses"][str(expected)]
        schema = shape["content"]["application/json"]["schema"] | {"components": document["components"]}
        Draft202012Validator(schema).validate(response.json())
        assert not Draft202012Validator(schema).is_valid({})
        return response.json()

    assert ids(check(200, "recall", query=QUERY, explain=True)["results"]) == ["k-00000001"]
    assert check(200, "recall", query="orchids")["no_confident_match"]
    new = check(200, "capture", content="Invoices are numbered per country.")["item"]
    assert new["created_by"] == "bot-a"
    assert check(200, "promote", item_id=new["id"])["status"] in ("not_eligible", "none_eligible")
    for name, tool in TOOLS.items():
        if tool.access == "read" and "required" not in tool.input_schema:
            check(200, name)
    read = check(200, "get_item", item_id=new["id"])
    assert read == served.call("get_item", TOKEN_A, item_id=new["id"])
    check(200, "revise", item_id=new["id"], content="Invoices are numbered per year.")
    check(409, "revise", item_id=new["id"], content="Invoices have no numbers.", version=read["version"])
    assert "qeury" in check(400, "recall", qeury=QUERY)["error"]
    assert "blank" in check(400, "recall", query=" ")["error"]
    check(401, "recall", "unknown", query=QUERY)
    assert "limited to reading" in check(403, "capture", TOKEN_B, content="A note")["error"]
    check(404, "get_item", item_id="k-ffffffff")
    check(404, "recal")
    check(404, "setup", project_repo=str(clone), agent_id="agent-b")
    local_file(clone).write_text("{", encoding="utf-8")
    check(503, "capture", content="A note")
    remote.rename(remote.with_name("gone"))
    check(503, "endorse", item_id="k-00000001")


def test_openapi_lists_what_mcp_lists_for_the_same_token(world):
    served = InThread(
        world, world.project(), writable=True, CAMBIUM_HTTP_TOKENS=TOKENS, CAMBIUM_HTTP_ACCESS="bot-b:read"
    )
    for token in (TOKEN_A, TOKEN_B):
        paths = served.http.get("/openapi.json", headers=bearer(token)).json()["paths"]
        bodies = {path: entry["post"]["requestBody"]["content"]["application/json"] for path, entry in paths.items()}
        assert bodies == {f"/v1/{tool.name}": {"schema": tool.input_schema} for tool in served.client(token).tools()}
        assert ("/v1/capture" in paths) == (token == TOKEN_A)


def test_a_body_is_read_as_people_send_it_and_a_reply_is_whole_and_valid(world):
    clone = world.project()
    write_local(clone, [item(content="Many words. " * 4000, weight=float("nan"))])
    served = InThread(world, clone)
    text = json.dumps({"query": "größe \ud83d"})
    for body in (text.encode(), text.encode("utf-8-sig"), text.encode("utf-16"), f"{text}\r\n".encode()):
        response = served.http.post(
            "/v1/recall/", content=body, headers={"Content-Type": "application/x-www-form-urlencoded"}
        )
        assert response.json()["query"] == "größe \ufffd"
    assert served.http.post("/v1/status").json()["configured"]
    for body in (b"{", b"query=x", b'{"query": "\xe9"}', b"[]", b"null", b"[" * 100_000):
        response = served.http.post("/v1/recall", content=body)
        assert response.status_code == 400 and response.json()["error"].startswith("The body is not")
    refused = served.http.get("/v1/recall")
    assert (refused.status_code, refused.headers["Allow"]) == (405, "POST")
    assert "--writable" in served.plain("capture", content="A note").json()["error"]
    whole = served.plain("get_item", item_id="k-00000001").json()["item"]
    assert (len(whole["content"]), whole["weight"]) == (48_000, None)
    assert served.plain("get_item", item_id="k-00000001", page=1).json()["more"]["pages"] == 2


def test_the_example_bot_sends_its_guess_and_cites_the_line(world):
    remote = world.remote()
    world.commit_to(remote, "cambium", store_of(item()))
    clone = world.clone(remote)
    head = commit(clone, {"cambium.toml": TOML, "docs/deploy.md": DEPLOY})
    git(clone, "config", f"url.{remote.as_uri()}.insteadOf", "https://github.com/example/billing.git")
    git(clone, "remote", "set-url", "origin", "https://github.com/example/billing.git")
    served = InThread(world, clone)

    def ask(*arguments):
        command = [sys.executable, "-I", "-S", ROOT / "examples" / "kb_bot.py", served.url, *arguments]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=PATIENCE)
        return done.stdout + done.stderr

    said = ask("rollback: shipit undo within ten minutes", "--guess", "The previous containers are still warm.")
    assert ", docs/deploy.md:3 (relevance" in said
    assert f"\nhttps://github.com/example/billing/blob/{head}/docs/deploy.md" in said
    assert "The guess has 2,001 characters" in ask("rollback", "--guess", "x" * 2001)
