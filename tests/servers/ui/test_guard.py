import pytest

from tests.servers.ui.support import MARKUP, Page, Visitor, http_client, note, serve, visitor_to
from tests.support.world import local_items, write_local


@pytest.fixture
def clone(world):
    clone = world.project()
    write_local(clone, [note("k-1", "Rotate the signing key every quarter")])
    return clone


def test_the_link_is_exchanged_for_a_cookie_that_scripts_and_other_servers_do_not_get(world, clone):
    link, http = serve(world, clone), http_client(world)

    landed = http.get(link)

    assert landed.status_code == 200
    assert "token" not in str(landed.url)
    [cookie] = http.cookies.jar
    assert cookie.path == landed.url.path != "/"
    assert cookie.has_nonstandard_attr("HttpOnly")
    assert cookie.value not in link + landed.text


def test_without_this_starts_token_nothing_of_the_project_is_shown(world, clone):
    link, other_start = serve(world, clone), serve(world, clone)
    base, root = Visitor(world, link).base, link.partition("?")[0]
    stranger = http_client(world)
    locked = [root, f"{root}?token=", f"{root}?token=é", f"{root}?{other_start.partition('?')[2]}", f"{base}items"]

    answers = [stranger.get(address) for address in [*locked, f"{root}static/none.css"]]

    assert [answer.status_code for answer in answers] == [401] * len(locked) + [404]
    assert "cambium ui" in answers[0].text
    for answer in answers:
        assert not any(secret in answer.text for secret in ("signing key", "billing", "agent-a", base.path))


def test_only_loopback_names_are_answered_even_with_the_token(world, clone):
    link, http = serve(world, clone), http_client(world)

    def status(host):
        return http.get(link, headers={"Host": host}, follow_redirects=False).status_code

    foreign = ["example.test", "localhost.example.test:80", "127.0.0.1.example.test", "localhost:80@example.test"]
    assert [status(host) for host in foreign] == [421] * 4
    assert [status(host) for host in ("localhost:9000", "127.0.0.1")] == [303, 303]


def test_a_form_needs_both_its_origin_and_its_token(world, clone):
    visitor = visitor_to(world, clone)
    form = visitor.get("item", id="k-1").form("deprecate")
    origins = [{}, {"Origin": "null"}, {"Origin": "http://example.test"}, {"Origin": "http://127.0.0.1:1"}]

    refused = [visitor.send(form, headers) for headers in origins]
    refused += [visitor.send(form, token=token) for token in ("", "é", form.fields["token"][:-1])]

    assert [page.status for page in refused] == [403] * 7
    assert visitor.http.get(visitor.base.join(form.address), params=form.fields).status_code == 405
    assert visitor.http.get(visitor.base, headers=origins[2]).status_code == 403
    assert visitor.send(form, action="setup").status == 400
    assert "status" not in local_items(clone)["k-1"]
    assert visitor.send(form).status == 200
    assert local_items(clone)["k-1"]["status"] == "deprecated"


def test_a_form_cannot_lead_off_the_page(world, clone):
    visitor = visitor_to(world, clone)
    form = visitor.get("item", id="k-1").form("verify")
    for back in ("//example.test/", "https://example.test/", "../x\r\nSet-Cookie: a=b"):
        answer = visitor.http.post(
            visitor.base.join(form.address),
            data=form.fields | {"back": back},
            headers={"Origin": visitor.origin},
            follow_redirects=False,
        )
        assert answer.headers["location"].startswith(f"{visitor.base.path}?done=")


def test_a_form_from_an_earlier_start_changes_nothing_and_gets_back_only_its_own_text(world, clone):
    earlier, visitor = visitor_to(world, clone), visitor_to(world, clone)
    form = earlier.get("item", id="k-1").form("revise")
    visitor.base = earlier.base

    locked = visitor.send(form, why=MARKUP)

    assert (locked.status, MARKUP in locked.text, "script" in locked.tags) == (401, True, False)
    assert "signing key" not in locked.text
    assert "why" not in local_items(clone)["k-1"]
    assert MARKUP not in visitor.send(form, {"Origin": "http://example.test"}, why=MARKUP).text


def test_pages_and_refusals_alike_forbid_scripts_frames_and_caching(world, clone):
    visitor = Visitor(world, serve(world, clone))
    pages = [visitor.get(), visitor.get("nowhere"), Page(http_client(world).get(visitor.base))]

    assert [page.status for page in pages] == [200, 404, 401]
    for page in pages:
        policy = page.response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "script-src" not in policy and "unsafe" not in policy
        assert page.response.headers["cache-control"] == "no-store"
