"""Small talk is a prompt that steers the conversation and names no subject. The prompt hook recalls nothing for it."""

import re

_LONGEST = 12  # words
_ASKS_FOR_KNOWLEDGE = r"\b(?:how (?:do|does|to|can|should) (?!you\b|it\b|that\b)|where|which|who|why)"
# One of these shows that someone is being spoken to; "run tests" alone may be a search.
_CONVERSATIONAL = """again ahead alright anyway awesome bye cheers continue cool done everything fine good goodbye great
hello hey hi hmm instead it let lets lgtm lol me mind nevermind next nice no nope now oh ok okay oops perfect please pls
proceed sorry sure thank thanks that them these this those thx wow yeah yep yes you your yup"""
_FILLERS = """a about all also am an and any are as at be but by can could d did do does doing don for from get got have
how i if in is just ll m my not of on one or re really s should so some t the then there to too up us ve very was we
well what when why will with would"""
# These are what people tell an agent on any project.
_EVERYDAY = """actually add afternoon agree almost another answer apply approach approve back best better bit branch
break build carry change check clean code come comment commit correct day detail diff else end enough error evening
exactly excellent explain fail far file finish first fix forget give go guess happen help hold idea issue job keep know
last later leave left like lint little look lot luck make many mean merge message minute moment more morning move much
need never new night nothing open option pass plan pr previous problem push put quick read ready redo remove repeat
rerun rest result retry revert review right run same save say second see seem sense ship short shorter show simpler skip
sound start step still stop suite summarise summarize summary take task tell test thing think tidy time today tomorrow
try two undo update use wait want way welcome work worry write wrong"""


def is_small_talk(prompt: str) -> bool:
    if len(prompt.split(maxsplit=_LONGEST)) > _LONGEST:
        return False
    prompt = prompt.lower()
    words, conversational = set(re.findall(r"[^\W\d]+", prompt)), set(_CONVERSATIONAL.split())
    rest = words - conversational - set(_FILLERS.split())
    if rest and ((len(words) > 1 and words.isdisjoint(conversational)) or re.search(_ASKS_FOR_KNOWLEDGE, prompt)):
        return False
    everyday = set(_EVERYDAY.split())
    return all(not everyday.isdisjoint(_stems(word)) for word in rest)


def _stems(word: str) -> set[str]:
    """Give the word with and without its ending. The index's stemmer would take longer to load than the hook runs."""
    stems = {word.removesuffix(ending) for ending in ("s", "es", "ed", "ing")}
    return stems | {f"{stem}e" for stem in stems}
