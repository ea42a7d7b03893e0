"""The library's messages are written for callers of tools. On the page they name what is on the page."""

import re

_ON_THE_PAGE = {
    'give to_scope="org"': "promote it to org",
    "Give the rule as org_content": "Type the rule",
    "with org_content": "with a wording",
    "org_content": "your wording",
    "Give it to generalize": "Save it with Generalize",
    "valid_while": "premise",
    "promote again to remove it": "finish the promotion to remove it",
    "or use force": "or force it",
    "promote with force": "force the promotion",
    "Restore it with undo": "Restore it",
    "with revise": "with Revise",
    "Find its id with recall": "Search for its words",
    "get_item shows the history": "Read its history again",
    "Call setup": "Run `cambium setup`",
    "Call status": "Run `cambium status`",
    "see status": "see `cambium status`",
}
_PHRASE = re.compile("|".join(rf"(?<![\w/-]){re.escape(phrase)}(?![\w/-])" for phrase in _ON_THE_PAGE))


def for_people(message: str) -> str:
    return _PHRASE.sub(lambda found: _ON_THE_PAGE[found[0]], message)
