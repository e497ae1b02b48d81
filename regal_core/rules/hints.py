"""Why a query may match nothing: habits from other search languages, which here are plain text."""

import re

_QUOTED = re.compile(r'["“”„][^"“”„]*["“”„]')
_OUTSIDE_QUOTES = {
    r"=>": "Leave out the label: a query is only what stands before =>.",
    r"(^|\s)(or|and|not|(near|before)/\w+)\s": "Operators are upper case: OR, AND, NOT, NEAR/5.",
    r"\w[,;]\s|\s\|+\s": "In a query, put OR between alternatives.",
    r"\s&+\s|(^|\s)\+\w": "Write AND for words that must all occur.",
    r"\s-\w": "Write AND NOT for a word that must not occur.",
    r"~\d": "Write a NEAR/3 b for words that are close together.",
    r"\*\w": "A * can only end a word. For anything else, write a /regex/.",
}


def hint(query: str) -> str:
    """
    >>> hint("oil or gas"), hint('"oil or gas"')
    ('Operators are upper case: OR, AND, NOT, NEAR/5.', '')
    """
    if any(re.search(r"\w\*", phrase) for phrase in _QUOTED.findall(query)):
        return (
            'In quotes a * is just a star. Write "oil" BEFORE/0 price* for a phrase with a prefix.'
        )
    bare = _QUOTED.sub("x", query)
    return next((said for habit, said in _OUTSIDE_QUOTES.items() if re.search(habit, bare)), "")
