"""This KB bot cites an answer, offers leads, or says that it doesn't know. It needs only the standard library."""

import argparse
import json
import os
import sys
import textwrap
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def recall(server: str, question: str, guess: str) -> dict:
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("KB_BOT_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    url = server.rstrip("/").removesuffix("/mcp") + "/v1/recall"
    body = json.dumps({"query": question, "guess": guess, "limit": 3, "max_chars": 3000}).encode()
    try:
        with urlopen(Request(url, body, headers), timeout=60) as response:
            return json.load(response)
    except HTTPError as refusal:
        if refusal.headers.get_content_type() != "application/json":  # a proxy's own page
            raise
        raise OSError(json.load(refusal)["error"]) from None


def answer(reply: dict) -> str:
    # Without an answer, the question is now in knowledge_gaps, for someone to settle.
    if reply["outcome"] == "nothing_near":
        return "I don't know. Nothing written down answers that."
    if reply["outcome"] == "leads":
        return "\n".join(["Not sure; these may help:", *map(lead, reply["weak_matches"])])
    hit = reply["results"][0]
    provenance = [f"{hit['id']} in {hit['scope']} scope", f"project {hit['project']}", origin(hit["source"])]
    provenance += [f"endorsed by {stamp['by']}" for stamp in hit["trust"]["endorsements"]]
    cited = f"Source: {', '.join(filter(None, provenance))} (relevance {hit['relevance']:.0%})"
    # The server's judge quotes the words that answer. Alone, they may be a row without its header, or lack their block.
    quote = f"> {hit['quote']}\n" if hit.get("quote", hit["content"]) != hit["content"] else ""
    return "\n".join(filter(None, (quote, hit["content"], cited, hit["source"].get("url"), hit.get("may_be_stale"))))


def lead(hit: dict) -> str:
    source = hit["source"]
    title = source.get("heading") or hit.get("heading") or textwrap.shorten(hit["content"], 200, placeholder=" …")
    link = source.get("url") or (origin(source) if source.get("path") else hit["id"])
    return f"- {title} ({link}) {hit.get('may_be_stale', '')}".rstrip()


def origin(source: dict) -> str:
    if not source.get("path"):
        return " ".join(str(source.get(part) or "") for part in ("system", "ref")).strip()
    line = source.get("excerpt_line") or source.get("line")
    return f"{source['path']}:{line}" if line else str(source["path"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="If the server wants a token, set KB_BOT_TOKEN.")
    parser.add_argument("server", help="such as http://127.0.0.1:8765")
    parser.add_argument("question", nargs="+")
    parser.add_argument("--guess", default="", help="the likely answer, as a bot's own model would draft it")
    given = parser.parse_intermixed_args()
    try:
        print(answer(recall(given.server, " ".join(given.question), given.guess)))
    except (OSError, ValueError) as failure:
        sys.exit(f"I couldn't ask the server. {failure}")
