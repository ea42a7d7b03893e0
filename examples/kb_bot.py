"""A KB bot that answers with a citation, or says that it doesn't know. It needs only the standard library."""

import argparse
import json
import os
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def recall(server: str, question: str, guess: str) -> dict:
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("KB_BOT_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    url = server.rstrip("/").removesuffix("/mcp") + "/v1/recall"
    body = json.dumps({"query": question, "guess": guess, "limit": 1}).encode()
    try:
        with urlopen(Request(url, body, headers), timeout=60) as response:
            return json.load(response)
    except HTTPError as refusal:
        if refusal.headers.get_content_type() != "application/json":  # a proxy's own page
            raise
        raise OSError(json.load(refusal)["error"]) from None


def answer(reply: dict) -> str:
    if reply["no_confident_match"]:  # the question is now in knowledge_gaps, for someone to answer
        return "I don't know. Nothing written down answers that."
    hit = reply["results"][0]
    source = hit["source"]
    if source.get("path"):
        origin = ":".join(str(source[part]) for part in ("path", "line") if source.get(part))
    else:
        origin = " ".join(str(source.get(part) or "") for part in ("system", "ref")).strip()
    provenance = [f"{hit['id']} in {hit['scope']} scope", f"project {hit['project']}", origin]
    provenance += [f"endorsed by {stamp['by']}" for stamp in hit["trust"]["endorsements"]]
    cited = f"Source: {', '.join(filter(None, provenance))} (relevance {hit['relevance']:.0%})"
    return "\n".join(filter(None, (hit["content"], cited, source.get("url"), hit.get("may_be_stale"))))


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
