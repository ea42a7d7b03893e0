"""Notes, and models that stand in for real ones."""

import json
import re
import signal

from typer.testing import CliRunner

from cambium.cli.commands import app
from tests.llm.support import ModelServer

QUEUE = "The queue drains at midnight, so jobs sent later wait a day."
CACHE = "Restart the thumbnail cache after changing the image sizes."
TOKENS = "Staging tokens expire after an hour; renew them with the vault helper."
ASKS = {
    "drains at": ["gremlins are stuck overnight", "why do jobs wait"],
    "thumbnail cache": ["trolls look blurry", "old thumbnail sizes"],
    "vault helper": ["ogres cannot log in", "staging says expired"],
    "shipit undo": ["goblins broke production"],
    "Friday noon": ["may pixies ship at weekends"],
}


def note(item_id, content, recalls=0, **fields):
    return {"id": item_id, "content": content, "trust": {"recalls": recalls}, **fields}


def three_notes():
    return [note("k-queue", QUEUE, 1), note("k-cache", CACHE, 5), note("k-tokens", TOKENS)]


def generated(items):
    return {item_id: item["generated_asks"]["asks"] for item_id, item in items.items() if "generated_asks" in item}


def found(cambium, query):
    reply = cambium.call("recall", query=query)
    return [hit["id"] for hit in reply["results"] + reply["weak_matches"]]


def good_answer(prompt):
    notes = re.findall(r'<note id="(.*?)">(.*?)</note>', prompt, re.DOTALL)
    asks = {item_id: [ask for cue in ASKS if cue in text for ask in ASKS[cue]] for item_id, text in notes}
    return json.dumps(asks) if len(notes) > 1 else "".join(f"- {ask}\n" for ask in asks[notes[0][0]])


def enrich(clone, *options, code=0, **settings):
    """The command, in this process: its reply, and what it said on standard error."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    settings = {name: str(value) for name, value in {"CAMBIUM_REPO": clone, **settings}.items()}
    try:
        done = CliRunner().invoke(app, ["enrich", "--json", *map(str, options)], env=settings)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    assert done.exit_code == code, (done.output, done.exception)
    return json.loads(done.stdout or "null"), done.stderr


class AsksServer(ModelServer):
    def __init__(self):
        super().__init__(good_answer)
        self.options = ("--url", self.url, "--model", "tiny")

    def take_ids(self):
        """Return the ids of the items that were sent since the last call."""
        requests, self.requests = self.requests, []
        return [item_id for request in requests for item_id in re.findall(r'<note id="(.*?)">', request["prompt"])]
