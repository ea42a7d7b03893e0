"""A fingerprint stands for a failure without keeping its output.

It is the hashes of the error's lines, joined by dots, after paths, numbers and addresses are taken out of them. Notes
store fingerprints, so a change to what is hashed makes stored ones useless. Hooks import this file: keep it light.
"""

import re
from typing import NamedTuple

from cambium.base.text import digest

FIELD = "failures"  # of a note
MOST_FOR_A_NOTE = 20

# Patterns are compiled where they are used, since a hook's process needs few of them.
# A program says that such a line is an error.
ERROR_LINE = (
    r"(?m)^Traceback \(most recent|^E {2,}\S|^E: |^[ \t]*(?:●|✖|! \[|Caused by:|Exception in thread)"
    r"|(?:^|: )[ \t]*(?:\w{1,40}(?:\.|::)){0,9}\w{0,60}(?:Error|Exception)(?: \[\w+\])?(?::|$)|\(\w[\w:]{1,80}Error\)$"
    r"|^[ \t]*(?i:error|fatal|panic)(?:[:\[ ]|$)|: (?:fatal )?error\b|\b(?:ERROR|FATAL|CRITICAL)\b|\bpanicked at "
    r"|\berror [A-Z]+\d+:|^\S+\.go:\d+:\d+: |^[- ]*FAIL(?:ED|URE)?\b|BUILD FAIL|\b[1-9]\d{0,5} (?:failed|failing)\b"
    r"|^make\S* \*\*\*|command not found|: not found$|No such file or directory|Permission denied|Connection refused"
    r"|^npm (?:ERR!|error)|Segmentation fault|\bKilled$|^\S+: (?i:cannot|can't|could not|unable to|failed)\b"
    r"|: undefined reference to |: No module named |: \*\*\* .*Stop\.$"
)
# Such a line may be one.
TROUBLE = (
    r"(?i)(?<!\b0 )(?<!\bno )\b(?:errors?|exception|fail(?:ed|ures?)|fatal|denied|refused|cannot|can't|could ?n[o']t"
    r"|unable|not found|no such|invalid|timed out|aborted)\b(?![:=] ?0\b)"
)
# Tools print these around any error, so they tell no failure from another.
_BOILERPLATE = (
    r"(?i)^traceback \(|^fail(?:ed)?\b(?:\s+\S+(?: - .*|\s+[\d.]+s)?)?$|^error \S+::|^make\S* \*\*\* \[|not remade"
    r"|^\W*build fail|exit(?:ed with)? (?:code|status):? \d+\W*$|complete log of this run|aborting due to"
    r"|previous errors?\b|^\W*(?:tests?(?: suites)?: +|found )?\d+ (?:failed|failing|passed|errors?|problems?)\b"
    r"|^npm (?:err!|error)(?: (?:path|errno|command|cwd) .*)?$|^failure: build|^\S+:\d+: \w+$|^node\.js v"
    r"|returned \d+ exit status$|linker command failed"
)
ESCAPES = r"\x1b\[[0-9;?]*[A-Za-z]"
_PYTHON_ERROR = r"(?:E +)?[A-Za-z_][\w.]*(?::|$)"
_COMMONPLACE = r"(?i)assert|out of (?:range|bounds)|\bnil pointer|NullPointer|recursion|call stack|to unpack"
_ADDRESS = (
    r"""\b[a-z][a-z+]{1,20}://[^\s'"`)>]+|\b[\w.+-]+@[\w-]+\.[\w.-]+|\blocalhost\b|\b[a-z][\w.-]*:\d{2,5}\b(?![:.]\d)"""
    r"|\b(?:[a-z0-9-]+\.)+(?:com|org|net|io|dev|cloud|internal|local|lan|corp|svc|example|invalid)\b(?![/.]\w)"
    r"|\[?(?<!\w)(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}\b\]?|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
)
_ROOT = r"(?:~|\.{1,2}|[A-Za-z]:)?[/\\]"
_LOCATION = r"""(?<![^\s'"(\[])[^\s'"(\[]*\.\w{1,6}(?::\d+|\(\d+,\d+\))"""
_PATH = (
    rf"""(?<=['"‘`]){_ROOT}[^'"’`]*(?=['"’`])|(?<![\w.@/\\-])"""
    rf"(?:{_ROOT}|\.?[\w-]+[/\\](?=[\w.@+-]*[/\\]|[\w.@+-]*\.\w))[\w.@+~/\\-]*"
)
_DATE_NAME = r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b"
# These numbers are parts of names: TS2339, ORA-00942, a quoted 'h5py', and the 403 of "status code 403".
_WORD = (
    r"""\b([A-Z]{1,6}-?\d{3,5}|(?:(?<=['"‘`])|(?<=: ))[a-z]+\d\d?[a-z]+(?=['"’`.:]))\b"""
    r"|(?i:\b(?:http(?:/[\d.]+)?|status|code|error)\W{1,3}([45]\d\d)\b)|[^\W_]+"
)
_LONGEST_LINE = 1_000
_MOST_LINES = 400  # that are looked at, from both ends
_FIRST_LINES = 3  # of an error, which count with its last
_LAST_LINES = 20
_FEW_WORDS = 4
_CONTEXT_LINES = 30


class Failure(NamedTuple):
    """This is what a failure is known by."""

    text: str  # its error lines, which are never stored
    general: str  # its fingerprint, which is empty if it has no telling line
    particular: str  # a fingerprint that keeps the names of the files which the error is about
    files: list[str]  # those names


def of(output: str, command: str = "") -> Failure:
    lines = _lines(output)
    places = _telling(lines)
    is_python = any(line.startswith(("Traceback (most", "E  ")) for line in lines)
    if raised := [place for place in places if is_python and _is_raised(lines, place)]:
        places = raised[-1:]
    places = list({tuple(_words(lines[place])): place for place in places}.values())
    places = sorted({*places[:_FIRST_LINES], *places[-1:]})
    texts = [f"{lines[place]}\n{_context(lines, place, command)}" for place in places]
    return Failure(
        "\n".join(lines[place].strip() for place in places),
        ".".join(_hash(_words(text)) for text in texts),
        ".".join(_hash(_words(text) + _file_words(text)) for text in texts),
        [word for text in texts for word in _file_words(text)],
    )


def hashes(output: str, command: str = "") -> set[str]:
    """Return every hash that a fingerprint of this failure could hold, however much of its output that one saw."""
    lines = _lines(output)
    found = set()
    for place in {*_telling(lines), *range(len(lines))[-_LAST_LINES:]}:
        line = lines[place]
        # A logger or a wrapper puts its own words first.
        endings = [line[joint.end() :] for joint in re.finditer(r"[:|\]] +", line)][:_FEW_WORDS]
        texts = {line, *(text for text in endings if len(_words(text)) >= _FEW_WORDS)}
        for text in texts | {f"{line}\n{_context(lines, place, command)}"}:
            words = _words(text)
            found |= {_hash(words), _hash(words + _file_words(text))}
    return found


def share_found(fingerprint: str, found: set[str]) -> float:
    """Return the share of a fingerprint's lines that a failure has. At 1 it is the same failure."""
    parts = fingerprint.split(".")
    return sum(part in found for part in parts) / len(parts)


def in_note(note: object) -> list[str]:
    """Return the fingerprints in a note's field, which may have been edited by hand."""
    value = getattr(note, FIELD, None)
    return [one for one in value if isinstance(one, str)] if isinstance(value, list) else []


def _lines(output: str) -> list[str]:
    import unicodedata  # late, since a hook that only reads the patterns has no use for it

    output = unicodedata.normalize("NFC", re.sub(ESCAPES, "", output))
    return [line[:_LONGEST_LINE].rstrip() for line in output.splitlines() if line.strip()]


def _telling(lines: list[str]) -> list[int]:
    """Return the places of the lines that say what went wrong. With no sign of an error, that is the last line."""
    boilerplate = re.compile(_BOILERPLATE)
    for sign in (ERROR_LINE, TROUBLE, ""):
        search = re.compile(sign).search
        places = [place for place, line in enumerate(lines) if search(line) or _is_raised(lines, place)]
        if len(places) > _MOST_LINES:
            places = places[: _MOST_LINES // 2] + places[-_MOST_LINES // 2 :]
        if places := [place for place in places if not boilerplate.search(lines[place]) and _words(lines[place])]:
            return places if sign else places[-1:]
    return []


def _is_raised(lines: list[str], place: int) -> bool:
    """Tell whether a line names the exception that ends a Python traceback, or pytest's report of one."""
    line, before = lines[place], lines[max(0, place - 4) : place]
    if line.startswith("E  "):
        return not (before and before[-1].startswith("E  "))
    is_after_a_frame = before and before[-1].startswith("  ") and any(one.startswith('  File "') for one in before)
    return bool(is_after_a_frame and re.match(_PYTHON_ERROR, line))


def _context(lines: list[str], place: int, command: str) -> str:
    """Return what tells this error from others, if its line says too little: the code that raised it, or its detail."""
    line, after = lines[place], lines[place + 1 : place + _FEW_WORDS]
    if line.endswith(":"):
        return next(iter(after), "")
    is_specific = len(_words(line)) > _FEW_WORDS or re.search(r"""['"‘`]\w""", line)
    if is_specific and not re.search(_COMMONPLACE, line):
        return ""
    if _is_raised(lines, place):
        lead = ">" if line.startswith("E  ") else "    "
        before = reversed(lines[max(0, place - _CONTEXT_LINES) : place])
        return next((one for one in before if one.startswith(lead) and _words(one)), "")
    return next((one for one in after if one[0].isspace() and _words(one)), command)


def _words(text: str) -> list[str]:
    text = re.sub(_PATH, " ", _without_places(text))
    words = [found[1] or found[2] or _without_digits(found[0]) for found in re.finditer(_WORD, text)]
    return [word.lower() for word in words if word]


def _file_words(text: str) -> list[str]:
    names = (re.split(r"[/\\]", path.rstrip("/\\."))[-1] for path in re.findall(_PATH, _without_places(text)))
    return [word.lower() for name in names for word in map(_without_digits, re.findall(r"[^\W_]+", name)) if word]


def _without_places(text: str) -> str:
    """Take out addresses, dates, pytest's margin, and the file and line at which the error arose."""
    return re.sub(f"^E  |{_DATE_NAME}|{_LOCATION}|{_ADDRESS}", " ", text)


def _without_digits(word: str) -> str:
    """Return the letters of worker3, and nothing of a number, a hash or a random name."""
    letters = word.rstrip("0123456789")
    is_hash = letters != word and re.fullmatch(r"[0-9a-fA-F]+", word)
    return letters if letters.isalpha() and not is_hash else ""


def _hash(words: list[str]) -> str:
    return digest(" ".join(words))
