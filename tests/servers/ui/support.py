"""The review page on a real socket, and a visitor who reads its HTML and sends its forms."""

import json
import threading
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import parse_qs, urlsplit

import httpx2

from cambium.runtime.session import Session
from cambium.servers.ui.server import ReviewServer
from tests.support.world import write_local

MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)></textarea><b id=\"injected\">&amp;</b>"
ENDORSED = {"endorsements": [{"by": "agent-b", "at": "2026-01-05T10:00:00+00:00", "note": ""}]}


def note(item_id, content, **fields):
    return {"id": item_id, "content": content, "project": "billing", **fields}


class Store:
    """A project and an org repo, each with a bare remote."""

    def __init__(self, world, local=(), team=(), org=()):
        self.world = world
        self.remote, self.org_remote = world.remote("billing"), world.remote("knowledge")
        if team:
            self.set_team(team)
        if org:
            world.commit_to(self.org_remote, "main", {"knowledge.json": json.dumps({"items": list(org)})})
        self.clone, self.org_clone = world.clone(self.remote), world.clone(self.org_remote)
        write_local(self.clone, list(local))

    def set_team(self, items):
        self.world.commit_to(self.remote, "cambium", {"knowledge.json": json.dumps({"items": list(items)})})

    def serve(self, **settings):
        return serve(self.world, self.clone, CAMBIUM_ORG_REPO=str(self.org_clone), **settings)

    def visit(self, **settings):
        return Visitor(self.world, self.serve(**settings))


def serve(world, clone, **settings):
    """The link of a server in this process."""
    server = ReviewServer(Session(clone, overrides=settings), 0)
    thread = threading.Thread(target=server.run)
    thread.start()
    world.cleanup.callback(thread.join)
    world.cleanup.callback(server.stop)
    return server.url


def visit(world, items):
    """A project with local items only, and a visitor to its page."""
    clone = world.project()
    write_local(clone, items)
    return clone, Visitor(world, serve(world, clone))


def http_client(world):
    return world.cleanup.enter_context(httpx2.Client(follow_redirects=True, trust_env=False, timeout=120))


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
        elif given.get("type") == "hidden":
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

    def form(self, action, item_id=None):
        [form] = [
            form
            for form in self.forms
            if form.fields.get("action") == action and (item_id is None or _id_in(form.address) == item_id)
        ]
        return form


def _id_in(link):
    return parse_qs(urlsplit(link).query, keep_blank_values=True)["id"][0]


class Visitor:
    def __init__(self, world, link):
        self.http = http_client(world)
        self.base = self.http.get(link).url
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
