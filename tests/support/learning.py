import json

import pytest

from cambium.config.home import Home, find_clone

PORT = "The staging database listens on port 5432 and accepts connections from the VPN only."
NEW_PORT = "The staging database listens on port 6543 and accepts connections from the VPN only."
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def store_of(*items):
    return {"knowledge.json": json.dumps({"items": list(items)})}


def home_of(clone):
    return Home.of(find_clone(clone, 60))


def capture(cambium, content, **fields):
    return cambium.call("capture", content=content, **fields)["item"]["id"]


def refuse_pushes(remote):
    hook = remote / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\necho 'pushes are closed' >&2\nexit 1\n", encoding="utf-8")
    hook.chmod(0o755)


@pytest.fixture
def team(world):
    """A remote whose team scope holds k-port, and the library on a clone of it."""
    remote = world.remote()
    world.commit_to(remote, "cambium", store_of({"id": "k-port", "content": PORT}))
    return remote, world.open(world.clone(remote))


@pytest.fixture
def reviewed_org(world, monkeypatch):
    """An org remote that holds k-port, and the library in pull-request mode."""
    gh = world.folder / "bin" / "gh"
    gh.parent.mkdir()
    gh.write_text('#!/bin/sh\n[ "$2" = create ] && echo https://example.com/pull/1 || echo "[]"\n', encoding="utf-8")
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", str(gh.parent), prepend=":")
    remote = world.remote("org")
    world.commit_to(remote, "main", store_of({"id": "k-port", "content": PORT}))
    return remote, world.open(world.project(), CAMBIUM_ORG_REPO=world.clone(remote), CAMBIUM_ORG_PR="on")
