"""What is particular to a query as it really comes: a traceback, a log, a long prompt. It imports nothing heavy."""

import re

_ERROR = re.compile(
    r"\w(?:Error|Exception|Warning|Timeout|Exit|Interrupt)\b|\b(?:error|err!|fatal|panic(?:ked)?|exception|critical"
    r"|fail(?:ed|ure|s)?|denied|refused|cannot|can't|could not|couldn't|unable to|not found|no such|timed out)\b",
    re.IGNORECASE,
)
_FRAME = re.compile(
    r'\s+(?:File "|at |from |\.\.\. \d+ )|\s*Traceback \(|\s*(?:During handling of|The above exception)'
)


def particular(query: str, characters: int) -> str:
    """One line of at most so many characters that tells this query from others of its kind."""
    lines = [line for line in query.splitlines() if line.strip() and not _FRAME.match(line)]
    errors = [line for line in lines if _ERROR.search(line) and not line[0].isspace()]
    line = " ".join((errors[-1] if errors and query.strip().count("\n") > 1 else query).split())
    if len(line) <= characters:
        return line
    last_space = line.rfind(" ", characters // 2, characters + 1)
    return line[: last_space if last_space > 0 else characters]
