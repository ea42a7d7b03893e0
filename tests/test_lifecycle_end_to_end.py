from tests.support.world import git, ids, local_items, remote_items

NOTE = "In billing, src/refunds.py must send an idempotency key, because the payment provider repeats requests."
RULE = "Send an idempotency key with every refund, because payment providers repeat requests."
SYMPTOM = "a customer got their money back twice"


def test_a_note_climbs_to_org_serves_another_project_and_is_retired(hybrid):
    world = hybrid
    remote, org = world.remote("billing"), world.remote("org")
    first_clone = world.clone(remote, "a/billing")

    def server(clone, agent):
        org_clone = world.clone(org, f"{agent}-org")
        return world.serve(clone, CAMBIUM_AGENT_ID=agent, CAMBIUM_ORG_REPO=org_clone, CAMBIUM_SYNC_SECONDS=0)

    author = server(first_clone, "agent-a")
    teammate = server(world.clone(remote, "b/billing"), "agent-b")
    outsider = server(world.clone(world.remote("shop")), "agent-c")

    item_id = author.call("capture", content=NOTE, asks=["the same refund was paid out two times"])["item"]["id"]
    assert author.call("promote")["status"] == "none_eligible"
    for count in (1, 2, 3):
        [hit] = author.call("recall", query=SYMPTOM)["results"]
        assert (hit["id"], hit["scope"], hit["trust"]["recalls"]) == (item_id, "local", count)
    assert ids(author.call("promote")["items"]) == [item_id]
    assert remote_items(remote)[item_id]["trust"]["recalls"] == 3
    assert local_items(first_clone) == {}

    assert teammate.call("recall", query=SYMPTOM)["results"][0]["scope"] == "team"
    assert teammate.call("promote", item_id=item_id, to_scope="org")["status"] == "not_eligible"
    assert teammate.call("endorse", item_id=item_id, note=RULE)["scope"] == "team"
    refusal = author.call("promote", item_id=item_id, to_scope="org")
    assert (refusal["status"], refusal["suggested_org_statement"]) == ("not_generalized", RULE)
    assert author.call("generalize", item_id=item_id)["example"] == NOTE
    assert author.call("promote", item_id=item_id, to_scope="org")["status"] == "promoted"
    assert remote_items(remote) == {}
    assert RULE in git(org, "show", "main:KNOWLEDGE.md")

    [hit] = outsider.call("recall", query=SYMPTOM)["results"]
    assert (hit["scope"], hit["content"], hit["project"]) == ("org", RULE, "billing")
    assert outsider.call("deprecate", item_id=item_id, reason="The provider does this now")["scope"] == "org"
    assert RULE not in git(org, "show", "main:KNOWLEDGE.md")
    gone = author.call("recall", query=SYMPTOM)
    assert (gone["no_confident_match"], gone["weak_matches"], gone["warnings"]) == (True, [], [])
