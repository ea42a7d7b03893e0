"""What one model offers, whether it is compiled or run by sentence-transformers."""

from typing import Protocol

from cambium_models.vectors import Floats


class Encoder(Protocol):
    """Any number of threads may use one at once."""

    def embed(self, text: str) -> Floats:
        """A vector of length 1, which depends on this text alone. What does not fit the model is cut off."""

    def knows(self, word: str) -> bool:
        """Whether the word is common enough to be one token, and so is unlikely to be a typo."""
