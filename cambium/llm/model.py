"""A model is a program or a server, named by the user, that answers a prompt."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.notes.secret_check import Doubt, redacted

ANSWER_BYTES = 1_000_000
# Agent programs and servers wrap the model's words in JSON under these keys.
ENVELOPES = ("structured_output", "result", "response", "output", "choices", "message", "content")
_REASONING = re.compile(
    r"\A.*(?:</(?:think|thinking|thought|reasoning)>|\.\.\.done thinking\.)|<(?:think|thinking|thought|reasoning)>.*",
    re.DOTALL | re.IGNORECASE,
)
_JSON_START = re.compile(r'\{\s*"|\[\s*["{\[]')
_MOST_JSON_STARTS = 200


class NoAnswer(CambiumError):
    """One prompt failed, and the next may not. Any other error of a model will come again."""


class TimedOut(NoAnswer):
    """The model did not answer in time."""


class Hints(NamedTuple):
    """Hints keep a small model's answer short and well-formed. A server is sent them, and a program is not."""

    temperature: float
    max_tokens: int
    usable_part: Callable[[str], str]  # of an answer that was cut at `max_tokens`; if empty, it is asked for again
    schema: Mapping[str, object] | None = None


class Model(Protocol):
    @property
    def name(self) -> str:
        """The name is stored beside what the model wrote, so it has no arguments and no address."""

    @property
    def destination(self) -> str:
        """The destination tells the user where the text goes."""

    def answer(self, prompt: str, timeout: float, hints: Hints | None = None) -> str:
        """Return the model's answer within `timeout` seconds, retries included."""


def sendable(text: str) -> str:
    """Mask what must not leave the clone: secrets and people's e-mail addresses."""
    return redacted(text, Doubt.SOME)


def quotable(text: str, *hidden: str) -> str:
    """Make another program's words fit for a message. Programs repeat the keys that they refuse."""
    for secret in filter(None, hidden):
        text = text.replace(secret, "***")
    return one_line(sendable(text[:2_000]), 300)


def plain_answer(answer: str) -> str:
    """Return an answer without terminal colours and without the model's reasoning."""
    text = "\n".join(answer.splitlines()).lstrip("\ufeff")
    if "\x1b" in text:
        from rich.text import Text

        text = Text.from_ansi(text).plain
    # An envelope may have reasoning inside a string, so the tags are not cut out of what starts as JSON.
    return text if text.lstrip().startswith("{") else _REASONING.sub("", text)


def json_values(text: str) -> Iterator[tuple[object, int, int]]:
    """Yield the JSON values in a text, each with its start and end. Of broken JSON, it yields the whole members."""
    end = 0
    for _ in range(_MOST_JSON_STARTS):
        if not (start := _JSON_START.search(text, end)):
            return
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        except (ValueError, RecursionError):
            end = start.start() + 1
            continue
        if not limits.nests_too_deep(value):
            yield value, start.start(), end
