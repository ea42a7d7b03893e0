"""What is particular to a query as it really comes: a traceback, a log, a long prompt. It imports nothing heavy."""

import re
from typing import NamedTuple

_SHORT = 300  # characters: up to here a query makes one point, unless it asks several questions
_READ_WHOLE = 700  # about as much as an encoder keeps in mind
_MOST_ERRORS = 2
_MOST_QUESTIONS = 4
_FEWEST_WORDS = 3

# "ValueError: ...", "error[E0308]: ...", "FATAL ...", "npm ERR! ...": a program says that this line is the error.
_NAMED_ERROR = re.compile(
    r"[a-z](?:Error|Exception)\b|\b(?:ERROR|ERR!|FATAL|CRITICAL|PANIC)(?!\w)|^E {2,}\S|^Caused by:"
    r"|(?i:\b(?:error|fatal|panic|exception)(?:\[\w+\]| [a-z]*\d+)?:|level=(?:error|fatal)|\bpanicked at)"
)
_TROUBLE = re.compile(
    r"(?i)\b(?:errors?|fail(?:ed|ure|s)?|denied|refused|cannot|can't|could ?n[o']t|unable to|not found|no such"
    r"|timed out|invalid|killed|segmentation fault|out of memory)\b"
)
# What a tool adds after any error.
_EPILOGUE = re.compile(
    r"(?i)exit(?:ed with)? (?:code|status)|non-zero exit|\*\*\* .*Error \d+$|complete log of this run"
    r"|aborting due to|^\W*\d+ (?:failed|errors?)\b|^found \d+ errors?|^\W*build fail"
)
_FRAME = re.compile(
    r'\s*(?:File ".*", line \d+|at \S.*(?:\)|:\d+)\s*$|from \S+:\d+|\.\.\. \d+ (?:more|common)|goroutine \d+ \['
    r"|\S+\.go:\d+(?: \+0x\w+)?$|Traceback \(most recent|During handling of the above|The above exception was)"
)
_LOG_LINE = re.compile(
    r"\W{0,2}(?:\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|(?:INFO|DEBUG|WARN|WARNING|TRACE)\b|npm |[$>] \S|\S+:\d+)"
)
_STAMP = re.compile(r"^\W?(?:\d{4}[-/]\d\d[-/]\d\d[T ]?)?(?:\d\d:\d\d:\d\d[\d.,:+Z-]*)\]?\s*(?:\[?ERROR\]?:? +)?")
_ASKING = r"(?:how|why|what|where|when|which|who)"
_HELPING = r"(?:is|are|was|were|do|does|did|can|could|should|would|will|must|has|have)"
_QUESTION_START = rf"(?:{_ASKING}(?: \w+)? {_HELPING}(?:n't)?|how to)\b"
_SENTENCE_BREAK = re.compile(
    rf"(?i)(?<=[.!?])\s+|(?:[,;]? and(?: also)?|[,;] also,?|;) (?={_QUESTION_START})"
    rf"|[,;] (?:and|also,?) (?={_HELPING} (?:i|we|it|the|there)\b)"
)
_QUESTION = re.compile(rf"(?i)^(?:(?:and|also|so|but),? )*{_QUESTION_START}|\?\W{{0,2}}$")
_LEAD_IN = re.compile(r"(?i)^(?:(?:and|also|so|but|plus|btw|secondly|separately|\d[.)]|[-*])[,:]? )+")


class Part(NamedTuple):
    """A text that is searched by itself."""

    text: str
    chance: float  # that it is what the caller wants answered


def parts(query: str) -> list[Part]:
    """The likeliest first. An encoder blurs a long text and drops its end, so its points are asked one by one."""
    lines = _without_frames(query)
    whole = " ".join(" ".join(lines).split())
    sentences = [sentence for line in _unwrapped(lines) for sentence in _SENTENCE_BREAK.split(line)]
    sentences = [_LEAD_IN.sub("", sentence) for sentence in sentences if len(sentence.split()) >= _FEWEST_WORDS]
    questions = list(dict.fromkeys(filter(_QUESTION.search, sentences)))
    errors = _errors(lines) if _is_output(query, lines) else []
    if not errors and len(query) <= _SHORT and len(questions) < 2:
        return [Part(query, 1.0)]
    # People put their point first or last.
    points = [*errors, *(questions[:1] + questions[1:][1 - _MOST_QUESTIONS :])[:: 1 if len(query) <= _SHORT else -1]]
    chances = dict.fromkeys(points, min(1.0, 2 / max(len(points), 1)))
    if len(whole) <= _READ_WHOLE and not errors and len(questions) < 2:
        chances = {whole or query: 1.0} | {text: 0.5 for text in points if text != whole}
    chances.setdefault(whole or query, 0.25 if errors else 0.5)
    if len(whole) > _SHORT and (len(whole) > _READ_WHOLE or errors):
        for edge in sentences[-1:] + sentences[:1]:
            chances.setdefault(edge, 0.25 if points else 0.5)
    return [Part(*entry) for entry in chances.items()]


def is_too_long(query: str) -> bool:
    """Whether some of it is searched by keyword alone."""
    return len(query) > _READ_WHOLE and len(" ".join(_without_frames(query))) > _READ_WHOLE


def particular(query: str, characters: int) -> str:
    """One line of at most so many characters that tells this query from others of its kind."""
    line = " ".join(query.split())
    if len(line) > characters or _is_output(query, _without_frames(query)):
        found = parts(query)
        line = " ".join(next((part for part in found if len(part.text) <= characters), found[0]).text.split())
    if len(line) <= characters:
        return line
    last_space = line.rfind(" ", characters // 2, characters + 1)
    return line[: last_space if last_space > 0 else characters]


def _without_frames(query: str) -> list[str]:
    """The lines, without a stack's frames and the source code under them: every error of a framework has those."""
    kept = []
    frame_indent = None
    for line in query.splitlines():
        indent = len(line) - len(line.lstrip())
        if _FRAME.match(line):
            frame_indent = indent if line.lstrip().startswith("File") else None
        elif frame_indent is None or indent <= frame_indent:
            frame_indent = None
            kept.append(line.strip())
    return kept


def _unwrapped(lines: list[str]) -> list[str]:
    """A line that goes on in lower case from a long one is the same sentence."""
    joined: list[str] = []
    for before, line in zip(["", *lines], lines, strict=False):
        wrapped = len(before) > 60 and before[-1].islower() and line[:1].islower() and not _QUESTION.match(line)
        if wrapped and not _NAMED_ERROR.search(before):
            joined[-1] += f" {line}"
        else:
            joined.append(line)
    return joined


def _is_output(query: str, lines: list[str]) -> bool:
    """Whether a program wrote much of it."""
    filled = list(filter(None, lines))
    return (
        len(lines) < len(query.splitlines())
        or sum(1 for line in filled if _LOG_LINE.match(line)) > 1
        or (len(filled) > 2 and any(map(_NAMED_ERROR.search, filled)))
        or (len(filled) > 5 and 2 * sum(line[-1] in ".?!:" for line in filled) < len(filled))
    )


def _errors(lines: list[str]) -> list[str]:
    """The last error, then the first, which may be its cause. With no word of trouble, the last line."""
    telling = [_STAMP.sub("", line) for line in lines if len(line) > 8 and not _EPILOGUE.search(line)]
    found = list(filter(_NAMED_ERROR.search, telling)) or list(filter(_TROUBLE.search, telling)) or telling[-1:]
    found = [line for line in found if len(line.split()) >= _FEWEST_WORDS] or found
    return [line[:_READ_WHOLE] for line in dict.fromkeys(found[-1:] + found[:1]) if line][:_MOST_ERRORS]
