"""The review page, and a visitor who reads its HTML and sends its forms."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from html.parser import HTMLParser
from urllib.parse import parse_qs, urlsplit

import httpx2
from starlette.testclient import TestClient

from cambium.runtime.session import Session
from cambium.servers.ui.app import build
from cambium.servers.ui.guard import Keys
from cambium.servers.ui.server import ReviewServer
from tests.stores.rig import script
from tests.support.world import write_local

MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)></textarea><b id=\"injected\">&amp;</b>"
ENDORSED = {"endorsements": [{"by": "agent-b", "at": "2026-01-05T10:00:00+00:00", "note": ""}]}


def note(item_id, content, **fields):
    return {"id": item_id, "content": content, "project": "billing", **fields}


class Store:
    """A project with a bare remote, and an org repo with another if `org` is given."""

    def __init__(self, world, local=(), team=(), org=None):
        self.world, self.settings = world, {}
        self.remote = world.remote("billing")
        if team:
            self.set_team(team)
        self.clone = world.clone(self.remote)
        write_local(self.clone, list(local))
        if org is not None:
            self.org_remote = world.remote("knowledge")
            if org:
                world.commit_to(self.org_remote, "main", {"knowledge.json": json.dumps({"items": list(org)})})
            self.settings["CAMBIUM_ORG_REPO"] = str(world.clone(self.org_remote))

    def set_team(self, items, branch="cambium"):
        self.world.commit_to(self.remote, branch, {"knowledge.json": json.dumps({"items": list(items)})})

    def before_each_push(self, shell):
        return script(self.remote / "hooks" / "pre-receive", shell)

    @cached_property
    def teammate(self):
        """The library, in another clone."""
        return self.world.open(self.world.clone(self.remote, "other/billing"), CAMBIUM_AGENT_ID="agent-b")

    def serve(self, **settings):
        return serve(self.world, self.clone, **self.settings, **settings)

    def visit(self, **settings):
        return visitor_to(self.world, self.clone, **self.settings, **settings)


@contextmanager
def running(clone, **settings):
    """The link of a server in this process, on a real socket."""
    server = ReviewServer(Session(clone, overrides=settings), 0)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.url
    finally:
        server.stop()
        thread.join()


def serve(world, clone, **settings):
    return world.cleanup.enter_context(running(clone, **settings))


def visitor_to(world, clone, **settings):
    """With no socket, which spares the wait for a server to stop."""
    keys = Keys()
    client = TestClient(build(Session(clone, overrides=settings), keys), "http://127.0.0.1")
    return Visitor(world, f"http://127.0.0.1/?token={keys.link}", world.cleanup.enter_context(client))


def visit(world, items):
    """A project with local items only, and a visitor to its page."""
    clone = world.project()
    write_local(clone, items)
    return clone, visitor_to(world, clone)


def http_client(world):
    # It speaks no TLS, and loading the certificates would cost more than most tests.
    client = httpx2.Client(follow_redirects=True, trust_env=False, timeout=120, verify=False)
    return world.cleanup.enter_context(client)


@dataclass
class Form:
    address: str
    fields: dict = field(default_factory=dict)


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.status = response, response.status_code
        self.tags, self.links, self.forms = set(), [], []
        self._texts, self._textarea = [], None
        self.feed(response.text)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.add(tag)
        if tag == "a":
            self.links.append(given["href"])
        elif tag == "form":
            self.forms.append(Form(given["action"]))
        elif given.get("type") == "hidden" and "form" not in given:
            self.forms[-1].fields[given["name"]] = given["value"]
        elif tag == "textarea":
            self._textarea = given.get("name")

    def handle_data(self, data):
        self._texts.append(data)
        if self._textarea:
            self.forms[-1].fields[self._textarea] = data.removeprefix("\n")
            self._textarea = None

    @property
    def item_ids(self):
        return list(dict.fromkeys(_id_in(link) for link in self.links if link.startswith("./item?")))

    @property
    def actions(self):
        return [form.fields["action"] for form in self.forms if "action" in form.fields]

    def form(self, action, item_id=None, **fields):
        [form] = [
            form
            for form in self.forms
            if form.fields.items() >= {"action": action, **fields}.items()
            if item_id is None or _id_in(form.address) == item_id
        ]
        return form

    def link(self, start):
        return next(link for link in self.links if link.startswith(start))


def _id_in(link):
    return parse_qs(urlsplit(link).query, keep_blank_values=True)["id"][0]


class Visitor:
    def __init__(self, world, link, http=None):
        self.http = http or http_client(world)
        self.base = httpx2.URL(link).join(self.http.get(link, follow_redirects=False).headers["location"])
        self.origin = f"http://{urlsplit(link).netloc}"

    def get(self, path="", **query):
        return Page(self.http.get(self.base.join(path), params=query or None))

    def send(self, form, headers=None, **typed):
        """As a browser does, with CRLF for each line end."""
        data = {name: text.replace("\n", "\r\n") for name, text in (form.fields | typed).items()}
        headers = {"Origin": self.origin} if headers is None else headers
        return Page(self.http.post(self.base.join(form.address), data=data, headers=headers))

    def act(self, action, item_id, **typed):
        return self.send(self.get("item", id=item_id).form(action), **typed)
