"""Keyword matching in scripts other than ASCII. The texts are model-written."""

import string
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import CURRENT_TOKENIZER, TOKENIZERS, token_spans, tokenize
from regal_core.labels import distinct_labels
from regal_core.rules.library import Library
from regal_core.rules.matcher import Matcher
from regal_core.rules.query_parser import literal, parse_query
from regal_core.rules.source import Source

# Each case is a keyword and a text, with the expected match in square brackets.
MATCHES = {
    "thai": ("คืนเงิน", "ฉันต้องการขอ[คืนเงิน]ค่าสินค้า"),
    "thai_next_to_latin": ("iphone", "ซื้อ[iPhone]ใหม่"),
    "thai_decomposed_sara_am": ("ชำระ", "การ[ช\u0e4d\u0e32ระ]เงิน"),
    "lao": ("ເງິນ", "ຂ້ອຍຢາກໄດ້[ເງິນ]ຄືນ"),
    "khmer": ("ប្រាក់", "ខ្ញុំចង់បាន[ប្រាក់]វិញ"),
    "khmer_zero_width_space": ("សងប្រាក់", "សូម\u200b[សង\u200bប្រាក់]\u200bវិញ"),
    "myanmar": ("ငွေ", "ကျွန်တော်[ငွေ]ပြန်လိုချင်တယ်"),
    "tibetan": ("བོད་ཡིག", "ང་[བོད་ཡིག]་སློབ།"),
    "tibetan_final_tsheg": ("དངུལ་", "འདི་[དངུལ]།"),
    "amharic_wordspace": ("ገንዘብ ተመላሽ", "[ገንዘብ፡ተመላሽ]፡እፈልጋለሁ"),
    "chinese": ("退款", "我要[退款]。"),
    "chinese_variation_selector": ("葛城", "[葛\U000e0100城]市"),
    "katakana_next_to_latin": ("id", "ユーザー[ID]を忘れた"),
    "half_width_text": ("パスワード", "[ﾊﾟｽﾜｰﾄﾞ]を忘れた"),
    "half_width_keyword": ("ﾊﾟｽﾜｰﾄﾞ", "[パスワード]を忘れた"),
    "spacing_voicing_mark": ("ガス", "[カ゛ス]代"),
    "full_width": ("wifi5", "[ＷｉＦｉ５]が遅い"),
    "korean_with_particle": ("환불", "[환불]을 원해요"),
    "korean_decomposed": ("환불", unicodedata.normalize("NFD", "[환불]을 원해요")),
    "korean_phrase": ("교환 불가", "[교환 불가] 상품"),
    "korean_phrase_without_its_space": ("교환 불가", "[교환불가] 상품"),
    "space_between_scripts": ("iPhone手机", "买了 [iPhone 手机]"),
    "hindi_zwj": ("क्षमा", "मुझे [क्\u200dषमा] करें"),
    "sinhala_zwj": ("ශ්\u200dරී", "[ශ්රී] ලංකා"),
    "malayalam_chillu": ("അവൻ", "[അവന്]\u200d വന്നു"),
    "persian_zwnj": ("میخواهم", "من [می\u200cخواهم]"),
    "persian_with_arabic_keyboard": ("کیفیت", "[كيفيت] بد"),
    "arabic_vowel_signs": ("كتاب", "هذا [كِتَابٌ] جديد"),
    "arabic_tatweel": ("شكرا", "[شكـــرا] لكم"),
    "arabic_presentation_forms": ("سلام", "[\ufeb3\ufefc\ufee1]"),
    "bidi_marks": ("طلب", "\u200f[ط\u200fلب]\u200e 12"),
    "hebrew_points": ("שלום", "[שָׁלוֹם] לכולם"),
    "hebrew_gershayim": ('מע"מ', "כולל [מע״מ]"),
    "turkish_dotted_capital": ("iade", "[İADE] İSTİYORUM"),
    "turkish_dotless_capital": ("kırık", "ÜRÜN [KIRIK] GELDİ"),
    "turkish_capital_keyword": ("KIRIK", "ürün [kırık] geldi"),
    "greek_capitals": ("επιστροφή", "ΘΕΛΩ [ΕΠΙΣΤΡΟΦΗ]"),
    "greek_final_sigma": ("λογαριασμός", "Ο [ΛΟΓΑΡΙΑΣΜΟΣ] ΜΟΥ"),
    "russian_stress_mark": ("возврат", "нужен [возвра\u0301т]"),
    "ukrainian_apostrophe": ("м'ясо", "свіже [м\u02bcясо]"),
    "german_sharp_s": ("straße", "[STRASSE] 5"),
    "soft_hyphen": ("refund", "a [re\xadfund] now"),
    "word_joiner": ("refund", "\ufeff[re\u2060fund]\u200b now"),
}
NON_MATCHES = {
    "korean_across_space": ("환불", "교환 불가 상품"),
    "chinese_across_space": ("手机", "洗手 机会"),
    "chinese_across_line": ("手机", "洗手\n机会"),
    "japanese_across_ideographic_space": ("京都", "東京\u3000都内"),
    "thai_across_space": ("คืนเงิน", "เมื่อคืน เงินหาย"),
    "thai_inside_syllable": ("มา", "เขาเมา"),
    "khmer_inside_stack": ("រា", "ប្រាក់"),
    "myanmar_inside_syllable": ("က", "ကန်"),
    "after_soft_hyphen": ("fund", "a re\xadfund"),
    "across_zero_width_space": ("refund", "a re\u200bfund"),
    "half_width_voicing": ("ハス", "ﾊﾟｽ"),
    "hindi_vowel_sign": ("कम", "काम"),
    "thai_tone_mark": ("ขาว", "ข้าว"),
    "latin_accent": ("si", "sí"),
    "cyrillic_short_i": ("мои", "мой"),
}

UNICODE_TEXTS = st.text(
    st.sampled_from("aIİı1.'_ \n\u3000\xad\u200b\u200c\u200d\u0301เกาิ้ក្က်ཀ་手ｶﾞー환불كِـάΣ")
    | st.characters(codec="utf-8"),
    max_size=20,
)
UNSPACED_TEXTS = st.text("환불가a \u3000\u200b", max_size=8)


def find_matches(query, text, library=None):
    offsets = Matcher(Corpus([text])).offsets(parse_query(query, library))
    return offsets.get(0, [])


def find_with_each_term_type(keyword, text):
    """Return the matches of `keyword` as a phrase, a dictionary term and a TAL literal."""
    program = f'term() <- {literal(keyword + " (")[:-3]}" {{Label:="A";}}'
    library = Library([Source.of("terms.txt", keyword), Source.of("terms.tal", program)])
    queries = literal(keyword), "dict:terms", "program:terms"
    return [find_matches(query, text, library) for query in queries]


def field_contains(keyword, text):
    matcher = Matcher(Corpus(["body"], [{"title": text}]))
    return matcher.rows(parse_query(f"field:title~{literal(keyword)}")).tolist() == [0]


@pytest.mark.parametrize(("keyword", "marked_text"), MATCHES.values(), ids=MATCHES)
def test_keyword_matches_at_expected_offsets(keyword, marked_text):
    text = marked_text.replace("[", "").replace("]", "")
    expected = [(marked_text.index("["), marked_text.index("]") - 1)]
    assert find_with_each_term_type(keyword, text) == [expected] * 3
    assert field_contains(keyword, text)


@pytest.mark.parametrize(("keyword", "text"), NON_MATCHES.values(), ids=NON_MATCHES)
def test_keyword_does_not_match_another_word(keyword, text):
    assert find_with_each_term_type(keyword, text) == [[]] * 3
    assert not field_contains(keyword, text)


def test_context_does_not_join_words_across_a_space():
    assert find_matches('context:"환불 _"', "환불 ok") == [(3, 5)]
    assert find_matches('context:"환불 _"', "교환 불 ok") == []


def test_label_names_keep_the_distinctions_that_tokens_fold():
    labels = ["sık", "sik", "πότε", "ποτέ", "عَلَم", "عِلْم"]
    assert distinct_labels(labels) == labels


@given(st.lists(UNICODE_TEXTS, min_size=1, max_size=4), st.sampled_from([*TOKENIZERS.values()]))
def test_index_agrees_with_tokenizer(texts, tokenizer):
    index = Corpus(texts, tokenizer=tokenizer).index
    for row, text in enumerate(texts):
        positions = slice(*index.row_starts[row : row + 2])
        assert [index.words[token] for token in index.tokens[positions]] == tokenizer.tokenize(text)
        spans = zip(*(offsets[positions].tolist() for offsets in index.offsets), strict=True)
        assert list(spans) == tokenizer.find_spans(text)
        word_breaks = index.has_word_break[positions].nonzero()[0]
        assert tuple(word_breaks) == tokenizer.find_word_breaks(text)


@given(UNICODE_TEXTS, st.data())
def test_any_token_range_matches_itself(text, data):
    spans = token_spans(text := f"{text} end")
    first = data.draw(st.integers(0, len(spans) - 1))
    start, end = spans[first][0], spans[data.draw(st.integers(first, len(spans) - 1))][1]
    assert (start, end) in find_matches(literal(text[start:end]), text)


@given(st.text("abİı1เกาิ手ｶﾞ환كِ", min_size=2, max_size=8), st.data())
def test_format_character_inside_a_text_changes_no_token(text, data):
    index = data.draw(st.integers(1, len(text) - 1))
    character = data.draw(st.sampled_from("\xad\u200c\u200d\u200e\u200f\u2060\ufeff"))
    assert tokenize(text[:index] + character + text[index:]) == tokenize(text)


@given(st.lists(UNSPACED_TEXTS.filter(tokenize), min_size=1, max_size=4), UNSPACED_TEXTS)
def test_dictionary_matches_where_one_of_its_phrases_does(terms, text):
    matcher = Matcher(Corpus([text + "".join(terms)]))
    dictionary = parse_query("dict:terms", Library([Source.of("terms.txt", "\n".join(terms))]))
    phrases = parse_query(" OR ".join(map(literal, terms)))
    positions = dictionary.positions(matcher, matcher.corpus.has_text)
    assert set(positions) == set(matcher.all_spans(phrases).firsts)


@given(st.text(string.printable + "\0\x1c\x7f"))
def test_tokenizer_versions_agree_on_ascii(text):
    """`Corpus.token_keys` shares cache entries between versions on this condition."""
    assert TOKENIZERS[1].tokenize(text) == CURRENT_TOKENIZER.tokenize(text)
    assert TOKENIZERS[1].find_spans(text) == CURRENT_TOKENIZER.find_spans(text)


@given(UNICODE_TEXTS | st.sampled_from(["་", "ـ", "\u3164", "ﾞ", "\u02bc", "፡", "゛"]))
def test_phrase_of_tokenizer_version_1_still_parses(text):
    if TOKENIZERS[1].tokenize(text):
        assert all(parse_query(literal(text)).words)
