import base64
import json
import socket
from pathlib import Path

import pytest

from cambium.base.errors import Refusal
from cambium.notes.items import Item
from cambium.notes.secret_check import secret_kinds
from cambium.notes.specificity import project_signals
from cambium.stores.gate import refuse_private

NOTES = Path(__file__).parents[2] / "benchmarks" / "notes"
# Put together here, so that no scanner takes this file for a leak.
FILLER = "a1B2c3D4e5" * 10
TOKEN = f"ghp_{FILLER[:36]}"
JWT = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in (b'{"alg":"HS256"}', b'{"sub":"12345"}'))


@pytest.mark.parametrize(
    ("body", "signal"),
    [
        ("Billing retries twice", "the project: billing"),
        ("Keep src/db.py small.", "a file or path: src/db.py"),
        ("See `refunds.py:42`", "a file or path: refunds.py"),
        ("Edit app\\Models\\User.php", "a file or path: app/Models/User.php"),
        ("Nothing may import internal/meta", "a file or path: internal/meta"),
        ("Bump it in web/package.json", "a file or path: web/package.json"),
        ("先修改src/db.py文件", "a file or path: src/db.py"),
        ("test_refund_twice is flaky", "a test: test_refund_twice"),
        ("RefundServiceTest is flaky", "a test: RefundServiceTest"),
        ("Run TestRefundTwice alone", "a test: TestRefundTwice"),
        ("As agreed in dec-013-a7f3", "a decision or constraint: dec-013"),
        ("See CON-002", "a decision or constraint: CON-002"),
    ],
)
def test_each_tie_to_a_project_is_named(body, signal):
    assert project_signals(body, "billing") == [f"names {signal}"]


@pytest.mark.parametrize(
    "body",
    [
        "Node.js/Next.js and Vue.js apps pin versions in package.json and tsconfig.json.",
        "Use CI/CD and/or TCP/IP, e.g. 24/7, i.e. at 9 a.m. and 5:30 p.m. in the U.S.",
        "Python 3.11.4 and ASP.NET on example.com; see https://example.com/src/guide.html or docs.rs",
        "Await response.json() before console.log, and never trust req.json.",
        "Rebilling needs tests, and testing takes a testbed or the latest contest.",
        "Use TestClient or @SpringBootTest, and ship through TestFlight.",
        "Tune nginx.conf, /etc/hosts, vite.config.ts and docker-compose.yml, then run ./gradlew.",
        "Name internal/external callers and shared packages/modules; format *.py and .env files.",
        "The format changed on 25-Dec-2025.",
    ],
)
def test_ordinary_prose_is_not_tied_to_a_project(body):
    assert project_signals(body, "billing") == []


@pytest.mark.parametrize(
    ("kind", "secret"),
    [
        ("Private Key", "-----BEGIN " + "OPENSSH PRIVATE KEY-----"),
        ("Private Key", "-----BEGIN " + "ENCRYPTED PRIVATE KEY-----"),
        ("GitHub Token", TOKEN),
        ("GitHub Token", f"github_pat_{FILLER[:82]}"),
        ("GitLab Token", f"glpat-{FILLER[:20]}"),
        ("AWS Access Key", f"AKIA{FILLER[:16].upper()}"),
        ("AWS Secret Key", f"aws_secret_access_key = {FILLER[:40]}"),
        ("Slack Token", "xoxb" + "-123456789-123456789-abcdef"),
        ("Stripe Access Key", f"sk_live_{FILLER[:24]}"),
        ("Stripe Webhook Secret", f"whsec_{FILLER[:32]}"),
        ("Model API Key", f"sk-proj-{FILLER}"),
        ("OpenAI Token", f"sk-{FILLER[:20]}T3BlbkFJ{FILLER[:20]}"),
        ("Google API Key", f"AIza{FILLER[:35]}"),
        ("Hugging Face Token", "hf_" + "aB" * 17),
        ("npm Token", f"npm_{FILLER[:36]}"),
        ("JSON Web Token", f"{JWT}.{FILLER[:43]}"),
        ("Bearer Token", f"Authorization: Bearer {FILLER[:40]}"),
        ("Basic Auth Credentials", f"postgres://app:{FILLER[:12]}@db/app"),
    ],
)
def test_each_kind_of_secret_is_found_offline(kind, secret, monkeypatch):
    monkeypatch.delattr(socket, "getaddrinfo")
    monkeypatch.delattr(socket, "socket")
    assert secret_kinds(f"First line.\nLog in with {secret} and retry.") == {kind}
    assert secret_kinds(f"用{secret}登录") == {kind}


def test_notes_about_secrets_are_not_secrets():
    notes = [json.loads(line) for path in NOTES.glob("*/notes.jsonl") for line in path.read_bytes().splitlines()]
    texts = [f"{note['content']} {note['why']}" for note in notes] + [
        "postgres://user:password@host, redis://app:$PASS@host and https://me:{token}@host or ftp://a:YOUR_PASSWORD@b",
        "Send Authorization: Bearer <token>; the password is in the vault, and tokens start with ghp_.",
        "Fixed in 3f786850e387550fdab836ed7e6dc881de23001b, request 123e4567-e89b-12d3-a456-426614174000.",
    ]
    assert len(notes) > 400
    assert list(filter(secret_kinds, texts)) == []


def test_a_full_item_of_near_misses_hides_no_secret():
    for unit in ("eyJ", "/", "sk-", "://a:", "xoxb-", "aws", "a", "1", "Bearer ", "glpat-."):
        assert secret_kinds(f"{unit * (64_000 // len(unit))} {TOKEN}") == {"GitHub Token"}


def test_a_refusal_names_the_kind_and_the_field_but_not_the_secret():
    clean = Item(id="k-1", content="Log in first")
    leaky = clean.changed(source={"ref": f"Log in with {TOKEN}"})
    with pytest.raises(Refusal, match=r"\(GitHub Token\) in its source") as refusal:
        refuse_private(leaky)
    assert refusal.value.reply()["secrets"] == ["GitHub Token"]
    assert TOKEN not in json.dumps(refusal.value.reply())


def test_a_shared_item_takes_no_new_secret_but_can_be_retired_with_an_old_one(scopes):
    cambium = scopes.open(team=[{"id": "k-1", "content": f"Log in with {TOKEN}"}])
    assert cambium.call("endorse", item_id="k-1", note=f"Or with {TOKEN}")["status"] == "not_eligible"
    assert "trust" not in scopes.stored("team")["k-1"]
    assert cambium.call("deprecate", item_id="k-1")["status"] == "deprecated"
