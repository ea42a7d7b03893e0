"""This is recall, the tool that searches."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from cambium.recall import by_path
from cambium.recall.pipeline import filters, find
from cambium.recall.reply import DEFAULT_CHARACTERS, RecallReply
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.shapes import TagList


@tool("read")
def recall(
    call: Call,
    query: Annotated[str, Field(description="A symptom, question, keywords or id, in your own words")],
    scope: Annotated[Literal["auto", "local", "team", "org"], Field(description="auto searches all")] = "auto",
    limit: Annotated[int | SkipJsonSchema[None], Field(description="1 to 25; by default up to 8")] = None,
    tags: Annotated[TagList, Field(description="Only items with all of these tags")] = "",
    type: Annotated[Literal["", "memory", "need", "skill"], Field(description="Only this type")] = "",
    kind: Annotated[str, Field(description="Only this kind")] = "",
    project: Annotated[str, Field(description="Only items from this project")] = "",
    since: Annotated[str, Field(description="Only items written or revised from this ISO date on")] = "",
    explain: Annotated[bool, Field(description="Add why each hit scored as it did")] = False,
    guess: Annotated[str, Field(description="Always give one: the likely cause or answer, in a sentence")] = "",
    path: Annotated[str, Field(description="Only docs, commits and notes about this file or folder")] = "",
    max_chars: Annotated[
        int, Field(ge=100, description="Characters of text to show, over all hits")
    ] = DEFAULT_CHARACTERS,
    judge: Annotated[bool, Field(description="Let the judge model read the hits, if one is set")] = True,
) -> RecallReply:
    """Search notes and the repository's docs before you debug, decide or build something. Give a `guess` on every call:
    it finds far more, and a wrong guess does little harm. `results` are confident answers; `relevance` is the
    probability that one answers you. If `no_confident_match` is true, read `weak_matches`: the answer is often in
    these leads. Each result gains a recall, which earns it promotion."""
    only = filters(call, scope, tags=tags, since=since, type=type, kind=kind, project=project)
    only = by_path.narrowed(call.space, only, path)
    return find(call, query, limit, only, explain=explain, count=True, guess=guess, max_chars=max_chars, judge=judge)
