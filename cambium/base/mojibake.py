"""This repairs UTF-8 that was once read as cp1252 or Latin-1.

ftfy's own repair also rewrites some correct text, such as “IRMÃ” or √π. Here it only judges, and doubt changes nothing.
"""

import re
from contextlib import suppress

import ftfy.bad_codecs  # noqa: F401  (registers the sloppy codecs)
from ftfy.badness import is_bad

_RUN = re.compile(r"[^\x00-\x7f]+")
# Correct text that happens to be valid UTF-8 as well: a word's last letter before punctuation, or a multiplication.
_INNOCENT = re.compile(r"(?:(?<![a-z])[À-Þ](?<!\bÂ)|[ß-ÿ])[\xa0\xad…’”“‘»«›–—®™°²³]+|(?<=[A-Z])[À-Þ]©|×.")
_LAYERS = 3  # text can be misread more than once


def repaired(text: str) -> str:
    for _ in range(_LAYERS):
        before, text = text, _one_layer_off(text)
        if text == before:
            break
    return text


def _one_layer_off(text: str) -> str:
    runs = list(_RUN.finditer(text))
    meant = {run: _reread(run) for run in {match[0] for match in runs}}
    correct = set("".join(run for run, reading in meant.items() if reading == run))
    certain = {
        match.start()
        for match in runs
        # A note that shows both forms, "Ã© instead of é", is about the mojibake.
        if meant[match[0]] != match[0] and not correct.issuperset(meant[match[0]]) and _is_garbled(text, match)
    }
    if not certain:
        return text
    return _RUN.sub(lambda match: meant[match[0]] if not correct or match.start() in certain else match[0], text)


def _reread(run: str) -> str:
    for encoding in ("sloppy-windows-1252", "latin-1"):
        with suppress(UnicodeError):
            return run.encode(encoding).decode()
    return run


def _is_garbled(text: str, run: re.Match[str]) -> bool:
    start, end = run.span()
    return not _INNOCENT.fullmatch(text, start, end) and is_bad(text[max(start - 2, 0) : end + 2])
