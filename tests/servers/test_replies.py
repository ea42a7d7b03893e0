"""Replies and schemas that every client can take."""

import json
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from cambium.servers import pages
from tests.servers.http.conftest import HeldPushes
from tests.support.world import ids, remote_items, write_local

CAP = 30_000


def size(reply):
    return len(json.dumps(reply, ensure_ascii=False))


def notes(count, words=60):
    endorsed = {"endorsements": [{"by": "ann", "at": "2026-01-01T00:00:00Z"}]}
    return [
        {"id": f"k-{number:08x}", "content": f"Shard {number} " + "keeps its own ledger " * words, "trust": endorsed}
        for number in range(count)
    ]


def every_page(client, tool, **arguments):
    first = client.call(tool, **arguments)
    replies = [first, *(client.call(tool, page=page, **arguments) for page in range(2, first["more"]["pages"] + 1))]
    assert max(map(size, replies)) <= CAP
    return replies


def test_long_replies_come_in_pages_with_their_counts_and_whole_on_request(world, remote, clone):
    write_local(clone, notes(120, words=25))
    client, library = world.serve(clone), world.open(clone)

    review = every_page(client, "review_promotions")
    assert review[0]["more"]["counts"]["eligible_for_team"]["total"] == 120
    assert "page=2" in review[0]["warnings"][-1]
    whole = library.call("review_promotions")
    assert [row for reply in review for row in reply["eligible_for_team"]] == whole["eligible_for_team"]
    assert client.call("review_promotions", full=True) == whole
    assert "the last is" in client.call("review_promotions", page=99)["error"]

    assert "safe to call again" in client.call("promote", page=2)["error"]
    promoted = client.call("promote", to_scope="")
    assert size(promoted) <= CAP
    assert promoted["more"]["counts"]["items"] == {"shown": len(promoted["items"]), "total": 120}
    assert len(remote_items(remote)) == 120

    stale = every_page(client, "stale_report")
    assert [row for reply in stale for row in reply["entries"]] == library.call("stale_report")["entries"]
    exported = "".join(reply["markdown"] for reply in every_page(client, "export_markdown", scope="all"))
    assert exported == library.call("export_markdown", scope="all")["markdown"]

    text = 'A "long" runbook.\n' * 3_000
    captured = client.call("capture", content=text)
    assert size(captured) <= CAP
    parts = every_page(client, "get_item", item_id=captured["item"]["id"])
    assert "".join(reply["item"]["content"] for reply in parts) == text

    assert "error" not in client.call("recall", query="ledger", type="")
    schemas = [argument for tool in client.tools() for argument in tool.input_schema["properties"].values()]
    choices = [argument for argument in schemas if "enum" in argument]
    assert len(choices) >= 4
    assert all("" not in argument["enum"] and argument["type"] == "string" for argument in choices)


texts = st.builds(str.__mul__, st.sampled_from(["a", '"\n', "备", "\0"]), st.sampled_from([0, 5, 900, 40_000]))
values = st.recursive(
    texts,
    lambda inner: st.one_of(
        st.builds(lambda member, times: [member] * times, inner, st.sampled_from([1, 3])),
        st.dictionaries(st.sampled_from("abc"), inner),
        st.just({f"field {number}": "text " * 30 for number in range(900)}),
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["one", "two", "error"]), values))
def test_no_shape_of_reply_passes_the_cap(reply):
    assert size(pages.page_of(reply, 1, repeatable=True)) <= CAP


def test_over_stdio_reads_and_captures_go_on_while_many_writes_wait_for_the_remote(world, remote, clone):
    world.commit_to(remote, "cambium", {"knowledge.json": json.dumps({"items": notes(1, words=1)})})
    client = world.serve(clone)
    assert client.call("get_item", item_id="k-00000000")["scope"] == "team"
    with ThreadPoolExecutor(45) as pool:
        pushes = HeldPushes(world, remote)
        try:
            writes = [pool.submit(client.call, "verify_entry", item_id="k-00000000", note=str(n)) for n in range(45)]
            pushes.wait_for_one()
            assert ids(client.call("recall", query="k-00000000")["results"]) == ["k-00000000"]
            assert client.call("capture", content="The remote is slow today.")["status"] == "captured"
            assert client.call("status")["scopes"]["local"]["total"] == 1
            assert not any(write.done() for write in writes)
        finally:
            pushes.release()
        assert not [write for write in writes if "error" in write.result()]
