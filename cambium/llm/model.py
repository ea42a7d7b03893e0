"""What writes the asks: a program or a server that the user names."""

from typing import Protocol

from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.notes.secret_check import secret_kinds

ANSWER_BYTES = 1_000_000


class NoAnswer(CambiumError):
    """One prompt failed, and the next may not. Any other error of a model ends the run."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """It is stored beside the asks, so it has no arguments and no address."""

    @property
    def destination(self) -> str:
        """Where the text goes, in words for the user."""

    def answer(self, prompt: str) -> str: ...


def quotable(text: str) -> str:
    """Words from outside, for a message."""
    return "(not shown, since it appears to hold a secret)" if secret_kinds(text) else one_line(text, 300)
