"""What a token is. Rules, the index and the suggestions all go by this one definition.

Word boundaries follow Unicode's UAX #29, with two differences. Punctuation inside a word is a
token. In a script without spaces between words, a token is a character cluster, which no word
boundary can split, so that a keyword needs no dictionary.
"""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, pairwise

import regex

_CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]"
# Hangul is here because Korean attaches particles to a word. Line_Break=SA is Thai, Lao, Khmer,
# Myanmar and the Tai scripts.
_UNSPACED = (
    rf"[[{_CJK}\p{{Bopomofo}}\p{{Yi}}\p{{Javanese}}\p{{Balinese}}\p{{Line_Break=SA}}"
    r"〆〱-〵ーｰ]&&[\p{L}\p{Nl}]]"
)
# U+200B ZERO WIDTH SPACE is the one format character that is a word boundary.
_FORMAT = r"[\p{Cf}--\u200b]"
# With the spacing and half-width kana voicing marks.
_MARK = r"[\p{M}\u309b\u309c\uff9e\uff9f]"
# U+02BC is an apostrophe in the category of letters.
_ALPHANUMERIC = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}--{_MARK}--\u02bc]"
_WORD = rf"{_ALPHANUMERIC}(?:{_FORMAT}*+[{_ALPHANUMERIC}{_MARK}]++)*+"
_CLUSTER_EXTENSION = "|".join(
    [
        # A stacked consonant of Khmer, Myanmar or Tai Tham.
        rf"[\u17d2\u1039\u1a60]{_UNSPACED}",
        # A Myanmar consonant with asat, which closes the syllable.
        r"[\u1000-\u1021]\u1037?\u103a",
        # A mark, a Thai or Lao vowel after its consonant, or the rest of a Hangul syllable.
        rf"[{_MARK}\u0e30\u0e32\u0e33\u0e45\u0eb0\u0eb2\u0eb3\u1160-\u11ff]",
    ]
)
# Thai and Lao write some vowels before their consonant.
_CLUSTER = (
    rf"(?:[\u0e40-\u0e44\u0ec0-\u0ec4]{_FORMAT}*+)?{_UNSPACED}"
    rf"(?:{_FORMAT}*+(?:{_CLUSTER_EXTENSION}))*+"
)
# After a letter, the Tibetan tsheg and the Ethiopic wordspace separate as a space does.
_SYMBOL = r"(?!(?<=[\p{L}\p{M}])[\u0f0b\u0f0c\u1361])[^\s\p{M}\p{Cc}\p{Cf}]\p{M}*"

_MAX_CACHED_LENGTH = 8
_STARTS_WITH_CJK = regex.compile(_CJK)
_STARTS_UNSPACED = regex.compile(f"(?V1){_UNSPACED}")
_PLAIN_FORMS = str.maketrans(
    dict.fromkeys("‘’‚‛′´`", "'")
    | dict.fromkeys("“”„‟″«»", '"')
    | dict.fromkeys("‐‑", "-")
    | dict.fromkeys("\ufe0e\ufe0f", "")
)
_IGNORABLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]")
_COMBINING_FORMS = str.maketrans("\u309b\u309c", "\u3099\u309a")
_OPTIONAL_MARKS = regex.compile(
    # Hebrew points, and Arabic and Syriac vowel signs. Then tatweel.
    r"(?V1)[\p{Mn}&&[\u0591-\u074a\u0898-\u08ff\ufb1e]]|\u0640"
    # The dot that case folding leaves of Turkish İ, and a stress mark in Cyrillic.
    r"|(?<=i)\u0307|(?<=\p{Cyrillic})[\u0300\u0301]"
)
_GREEK_LETTERS = regex.compile(r"(?V1)(?:[\p{Greek}&&\p{L}]\p{Mn}*)+")
_NONSPACING_MARK = regex.compile(r"\p{Mn}")
_EQUIVALENT_FORMS = str.maketrans(
    # I is the capital of both i and Turkish ı, and a token does not tell its language.
    {"ı": "i", "\u02bc": "'"}
    # Persian and Arabic keyboards have different code points for yeh and kaf.
    | {"\u06cc": "\u064a", "\u06a9": "\u0643"}
    # Hebrew geresh, gershayim and maqaf.
    | {"\u05f3": "'", "\u05f4": '"', "\u05be": "-"}
    # Bengali khanda ta and the Malayalam chillus are also written as consonant, virama and ZWJ.
    | {"\u09ce": "\u09a4\u09cd"}
    | {chillu: f"{base}\u0d4d" for chillu, base in zip("ൺൻർൽൾൿ", "ണനരലളക", strict=True)}
)


def normalise(token: str) -> str:
    """Remove case, Unicode compatibility forms and the style of quotes. Label names use this."""
    if token.isascii() and "`" not in token:
        return token.lower()
    plain = unicodedata.normalize("NFKC", token.translate(_PLAIN_FORMS))
    return unicodedata.normalize("NFKC", plain.casefold()).translate(_PLAIN_FORMS)


def fold_token(token: str) -> str:
    """Apply `normalise`, and remove the distinctions that writers of one word do not keep.

    >>> fold_token("İADE"), fold_token("re\\xadfund"), fold_token("Επιστροφή")
    ('iade', 'refund', 'επιστροφη')
    """
    if token.isascii():
        return normalise(token)
    return (_fold_short_token if len(token) <= _MAX_CACHED_LENGTH else _fold_non_ascii)(token)


def _fold_non_ascii(token: str) -> str:
    folded = normalise(_IGNORABLE.sub("", token).translate(_COMBINING_FORMS))
    # Greek in capitals has no accents.
    folded = _GREEK_LETTERS.sub(_remove_accents, _OPTIONAL_MARKS.sub("", folded))
    return folded.translate(_EQUIVALENT_FORMS) or token


# A text without spaces repeats few distinct character clusters.
_fold_short_token = lru_cache(maxsize=1 << 15)(_fold_non_ascii)


def _remove_accents(match: regex.Match[str]) -> str:
    return _NONSPACING_MARK.sub("", unicodedata.normalize("NFD", match[0]))


def is_cjk(token: str) -> bool:
    return _STARTS_WITH_CJK.match(token) is not None


def is_unspaced(token: str) -> bool:
    """Return whether `token` is a character cluster, which is usually only a part of a word."""
    return _STARTS_UNSPACED.match(token) is not None


def has_space(text: str) -> bool:
    return any(map(str.isspace, text))


@dataclass(frozen=True)
class Tokenizer:
    """One version of the definition. All versions give the same tokens for ASCII text.

    A model's weights are indexed by token, so it keeps the version that it was trained with.
    """

    version: int
    pattern: regex.Pattern[str] = field(compare=False, repr=False)
    fold: Callable[[str], str] = field(compare=False, repr=False)

    def tokenize(self, text: str) -> list[str]:
        """Return the folded tokens of `text`.

        >>> tokenize("Don’t buy 手机")
        ['don', "'", 't', 'buy', '手', '机']
        """
        return [*map(self.fold, self.pattern.findall(text))]

    def find_spans(self, text: str, limit: int | None = None) -> list[tuple[int, int]]:
        """Return the start and end of the first `limit` tokens, in code points of `text`."""
        return [match.span() for match in islice(self.pattern.finditer(text), limit)]

    def is_word_part(self, token: str) -> bool:
        """Return whether white space between two tokens like `token` is a word break."""
        return self.version > 1 and is_unspaced(token)

    def find_word_breaks(self, text: str) -> tuple[int, ...]:
        """Return the indices of the character clusters that follow white space and a cluster.

        A phrase matches across such a break only where it has one itself.

        >>> CURRENT_TOKENIZER.find_word_breaks("교환 불가 ok")
        (2,)
        """
        is_part = [*map(self.is_word_part, self.tokenize(text))]
        gaps = (text[end:start] for (_, end), (start, _) in pairwise(self.find_spans(text)))
        return tuple(
            index
            for index, gap in enumerate(gaps, 1)
            if is_part[index - 1] and is_part[index] and has_space(gap)
        )


_VERSION_1_PATTERN = (
    rf"(?V1)[\p{{L}}\p{{N}}--{_CJK}][\p{{L}}\p{{M}}\p{{N}}--{_CJK}]*"
    r"|[\u1100-\u115F][\u1160-\u11FF]*"
    r"|[^\s\p{M}\p{Cc}\p{Cf}]\p{M}*"
)
# The first alternative is a shortcut for a word of ASCII letters and digits.
_VERSION_2_PATTERN = rf"(?V1)[0-9A-Za-z]++(?![^\x00-\x7f])|{_WORD}|{_CLUSTER}|{_SYMBOL}"

TOKENIZERS = {
    1: Tokenizer(1, regex.compile(_VERSION_1_PATTERN), normalise),
    2: Tokenizer(2, regex.compile(_VERSION_2_PATTERN), fold_token),
}
CURRENT_TOKENIZER = TOKENIZERS[2]
tokenize = CURRENT_TOKENIZER.tokenize
token_spans = CURRENT_TOKENIZER.find_spans
