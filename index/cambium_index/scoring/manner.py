"""Queries that no score can be trusted on: small talk, and text in a language that the model does not read."""

import re

import regex

from cambium_index.keywords import analysis

_WORD = re.compile(r"[^\W\d_]+(?:['’][a-z]+)?")
_LETTER = regex.compile(r"\p{L}")
_NOT_LATIN = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")
_ASKS_FOR_KNOWLEDGE = re.compile(r"(?i)\b(?:how (?:do|does|to|can|should) (?!you\b|it\b|that\b)|where|which|who|why)")
_LONGEST_SMALL_TALK = 12  # words


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


# One of these shows that someone is being spoken to; "run tests" alone may be a search.
_CONVERSATIONAL = _words(
    """please pls thanks thank thx cheers ok okay yes yeah yep yup no nope sure great good nice cool perfect awesome
    fine hi hello hey bye sorry oops hmm lgtm again now ahead let's lets it that this these those them you your me
    that's it's continue proceed next done nevermind mind instead everything anyway"""
)
# What people tell an agent on any project, and so names no subject.
_EVERYDAY = frozenset(
    analysis.terms(
        """actually add afternoon agree all almost alright another answer apply approach approve back best better bit
        branch break build carry change check clean code come comment commit correct day detail diff do else end enough
        error evening exactly excellent explain fail far file finish first fix forget give go going guess happen help
        hold idea issue job keep know last later leave left like lint little look lot luck make many mean merge
        message minute moment more morning move much need never new night not nothing one open option pass plan pr
        previous problem push put quick read ready redo remove repeat rerun rest result retry revert review right run
        same save say second see seem sense ship short shorter show simpler skip sound start step still stop suite
        summarise summarize summary take task tell test thing think tidy time today tomorrow try two undo up update use
        wait want way welcome well work worry write wrong"""
    )
    + analysis.terms(" ".join(_CONVERSATIONAL))
)
# Common in other European languages, and no part of English or of code.
_FOREIGN = _words(
    """der das und nicht ist wie wo warum ich wir ein eine kann werden wird für mit von auf sind wann welche zum im
    le les une est pas où pourquoi je nous pour dans sont du qui quel quelle avec sur au
    el los las una qué cómo dónde cuándo por para con que se como puedo
    não uma onde são posso é em il che perché dove della sono non di gli
    het een niet waar waarom hoe zijn ik voor nie się jak gdzie dlaczego jest czy
    в во на и с со к по о об у из за от до для не как где что когда почему это ли мы я"""
)


def is_small_talk(query: str) -> bool:
    if len(query.split()) > _LONGEST_SMALL_TALK or _ASKS_FOR_KNOWLEDGE.search(query):
        return False
    spoken = _CONVERSATIONAL.intersection(_WORD.findall(query.casefold().replace("’", "'")))
    return bool(spoken) and _EVERYDAY.issuperset(analysis.terms(query))


def without_foreign_fillers(query: str) -> str:
    """The keyword leg knows only English stop words, and would take these for rare terms."""
    return _WORD.sub(lambda word: "" if word[0].casefold() in _FOREIGN else word[0], query).strip() or query


def is_foreign(text: str) -> bool:
    """Whether it is largely in another language than English."""
    if not text.isascii() and 3 * len(_NOT_LATIN.findall(text)) > len(_LETTER.findall(text)):
        return True
    words = set(_WORD.findall(text.casefold()))
    return len(words & _FOREIGN) > max(1, len(words & analysis.STOP_WORDS))
