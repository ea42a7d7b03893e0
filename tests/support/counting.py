import json
import time

from tests.support.world import remote_items

NOTE = {"id": "k-0000aaaa", "content": "Drain the queue before a deploy."}


def share(world, remote, *items, branch="cambium", message="Edit by hand"):
    world.commit_to(remote, branch, {"knowledge.json": json.dumps({"items": items})}, message)


def hook(remote, script, name="pre-receive"):
    path = remote / "hooks" / name
    path.write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
    path.chmod(0o755)
    return path


def recall(cambium, item_id=NOTE["id"]):
    """Recall an item by its id, and give the count that the reply shows."""
    [hit] = cambium.call("recall", query=item_id)["results"]
    return hit["trust"]["recalls"]


def pushed_recalls(remote):
    return remote_items(remote)[NOTE["id"]].get("trust", {}).get("recalls", 0)


def until(condition):
    """For what another thread or process does, and announces to nobody."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
