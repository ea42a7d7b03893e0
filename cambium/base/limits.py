"""These are the sizes past which input is refused. What is already stored loads whatever its size."""

from cambium.base.errors import CambiumError

ITEM_BYTES = 64 * 1024
TAGS = 64
ASKS = 10
ASK_CHARACTERS = 300
QUERY_CHARACTERS = 8_000
GUESS_CHARACTERS = 2_000
IMPORT_BYTES = 200 * 1024 * 1024
JSON_DEPTH = 64
SHARED_FILE_BYTES = 95 * 1024 * 1024  # GitHub rejects a file of 100 MB


def checked_query(query: str) -> str:
    if len(query) > QUERY_CHARACTERS:
        raise CambiumError(f"The query has {len(query):,} characters; the limit is {QUERY_CHARACTERS:,}. Shorten it.")
    if not query.strip():
        raise CambiumError("The query is blank. Describe the symptom or ask a question.")
    return query


def checked_guess(guess: str) -> str:
    if len(guess) > GUESS_CHARACTERS:
        raise CambiumError(f"The guess has {len(guess):,} characters; the limit is {GUESS_CHARACTERS:,}. Shorten it.")
    return guess


def nests_too_deep(value: object) -> bool:
    """Say whether parsed JSON has more than JSON_DEPTH levels."""
    level = [value]
    for _ in range(JSON_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
