"""A KB bot that answers with provenance, or says that it doesn't know: kb_bot.py URL "QUESTION"

If the server wants a token, put it in KB_BOT_TOKEN.
"""

import asyncio
import os
import sys

from httpx2 import TransportError
from mcp import Client, MCPError
from mcp.client.oauth import BearerAuth


async def answer(url: str, question: str) -> str:
    token = os.environ.get("KB_BOT_TOKEN")
    async with Client(url, auth=BearerAuth(token) if token else None) as client:
        reply = (await client.call_tool("recall", {"query": question, "limit": 1})).structured_content
    if "error" in reply:
        return f"I couldn't look that up. {reply['error']}"
    if reply["no_confident_match"]:  # the question is now in knowledge_gaps, for someone to answer
        return "I don't know. Nothing written down answers that."
    hit = reply["results"][0]
    origin = " ".join(str(hit["source"].get(part) or "") for part in ("system", "ref")).strip()
    if (source := hit["source"]).get("path"):  # a section of the docs, or an imported file
        origin = f"{source['path']}:{source.get('line', 1)}"
    provenance = [f"{hit['id']} in {hit['scope']} scope", f"project {hit['project']}", origin, source.get("url")]
    provenance += [f"may be stale: {hit['may_be_stale']}"] if "may_be_stale" in hit else []
    provenance += [f"endorsed by {stamp['by']}" for stamp in hit["trust"]["endorsements"]]
    return f"{hit['content']}\nSource: {', '.join(filter(None, provenance))} (relevance {hit['relevance']:.0%})"


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        print(asyncio.run(answer(sys.argv[1], " ".join(sys.argv[2:]))))
    except* (MCPError, TransportError) as failure:
        while isinstance(failure, ExceptionGroup):  # the client's task groups nest
            failure = failure.exceptions[0]
        sys.exit(f"I couldn't ask the server. {failure}")
