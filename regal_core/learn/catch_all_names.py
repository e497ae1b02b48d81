"""The names that mark a label as the catch-all."""

import re
from collections.abc import Sequence, Set
from itertools import takewhile

from regal_core.labels import PATH, label_key

# A model-written list. Each line is one language, or a few.
_NAME_LIST = """
    n/a, n.a, none, nothing, neither, rest, remainder, else, unknown, general, generic, misc,
    miscellaneous, other, others, irrelevant, unrelated, off topic, offtopic, out of scope, oos,
    out of domain, absent, unmentioned, unspecified, undefined, undetermined, unclassified,
    uncategorized, uncategorised, unlabeled, unlabelled, unassigned, inapplicable, catch all,
    fallback, does not apply, doesn't apply, don't know, do not know, can't tell, cannot tell,
    andere, anderes, sonstige, sonstiges, keine, keins, keine angabe, keine meinung, unbekannt,
    nicht erwähnt, nicht genannt, nicht zutreffend, nicht relevant, verschiedenes, nichts davon,
    autre, autres, divers, aucun, aucune, inconnu, non mentionné, non mentionnée, non précisé,
    non applicable, non concerné, sans objet, sans avis, sans opinion, hors sujet,
    otro, otra, otros, otras, varios, ninguno, ninguna, ninguna de las anteriores, desconocido,
    no mencionado, no mencionada, no se menciona, no aplica, no aplicable, sin opinión,
    outro, outra, outros, outras, nenhum, nenhuma, não mencionado, não se aplica, sem opinião,
    altro, altri, altre, varie, nessuno, nessuna, non menzionato, non applicabile,
    anders, overig, overige, geen, geen mening, niet genoemd, niet vermeld, niet van toepassing,
    n.v.t, övrigt, annat, andet, annet, ingen, muu, egyéb, altele, ostatní, jiné, άλλο,
    inne, pozostałe, brak, nie dotyczy, nie wspomniano, diğer, hiçbiri, belirtilmemiş,
    другое, другие, прочее, разное, не упоминается, не упомянуто, не указано, не применимо, інше,
    lainnya, lain lain, tidak disebutkan, khác, không đề cập, อื่นๆ, อื่น ๆ, ไม่ระบุ,
    أخرى, غير ذلك, غير مذكور, אחר, अन्य, कोई नहीं,
    其他, 其它, 无, 無, 无关, 未提及, 没有提到, 不适用, 不適用, 以上都不是,
    その他, なし, 該当なし, 言及なし, 기타, 없음, 해당 없음, 해당없음, 언급 없음
"""
CATCH_ALL_NAMES = frozenset(map(label_key, _NAME_LIST.split(",")))
_CATCH_ALL_PHRASE = re.compile(
    r"not (mentioned|applicable|available|specified|stated|given|discussed|addressed|covered"
    r"|present|relevant|related|listed|reported|rated|known|classified)"
    r"|no (mention|opinion|label|category|class|topic|intent|match|answer|information|comment)s?"
    r"|(none|neither) of (the above|the others|these|them|those)"
    r"|(something|anything|everything|all) else"
    r"|(all |any )others?|other (topic|category|categorie|class|intent|reason|issue)s?"
)
_ALTERNATIVE_SEPARATOR = re.compile(r"(?<!\bn)/|,|\bor\b")
_QUALIFIER = re.compile(r"\s*\(.*\)$")
_FORMAT_1_NAMES = frozenset(
    {"", "n/a", "none", "none of the above", "none of these", "rest", "something else", "unknown"}
    | {"general", "irrelevant", "misc", "miscellaneous", "off topic", "out of scope", "unrelated"}
    | {"other", "others", "andere", "autre", "autres", "otro", "otros", "sonstiges", "其他"}
    | {"neutral"}
)


def find_catch_alls(labels: Sequence[str], also: Set[str] = frozenset()) -> list[int]:
    """Return the indices of the labels that are named like a catch-all, or like one of `also`.

    The path that all labels share is ignored. "Billing > Other" is no catch-all for "Delivery".

    >>> find_catch_alls(["battery > positive", "battery > Not_mentioned"])
    [1]
    >>> find_catch_alls(["Billing > Other", "Delivery", "Other (please specify)"])
    [2]
    """
    paths = [label.split(PATH) for label in labels]
    parent_steps = zip(*(path[:-1] for path in paths), strict=False)
    depth = len([*takewhile(lambda steps: len(set(steps)) == 1, parent_steps)])
    return [
        index
        for index, path in enumerate(paths)
        if all(_is_catch_all_name(step, also) for step in path[depth:])
    ]


def find_format_1_catch_all(labels: Sequence[str]) -> int | None:
    """Return the catch-all of a saved multi-label model that does not record its own."""
    names = (label.rpartition(PATH)[2] for label in labels)
    keys = map(_get_name_key, names)
    return next((index for index, key in enumerate(keys) if key in _FORMAT_1_NAMES), None)


def _get_name_key(name: str) -> str:
    return label_key(name.replace("_", " ").replace("-", " "))


def _is_catch_all_name(name: str, also: Set[str]) -> bool:
    if not name:
        # The class that stands beside a lone label.
        return True
    key = _get_name_key(name)
    alternatives = _ALTERNATIVE_SEPARATOR.split(_QUALIFIER.sub("", key) or key.strip("()"))
    return all(
        part in CATCH_ALL_NAMES or part in also or _CATCH_ALL_PHRASE.fullmatch(part)
        for part in map(str.strip, alternatives)
    )
