from itertools import product

from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.kinds.protocol import Supervision
from regal_core.options import MULTILINGUAL_ENCODER
from regal_core.round import run_round
from regal_core.rules.rules_file import parse_rules
from support import accuracy

# Model-written.
PARTS = {
    "Sports": (
        ["球队", "教练", "前锋", "门将", "裁判"],
        ["赢得冠军", "输掉比赛", "备战联赛", "进入决赛"],
    ),
    "Finance": (
        ["银行", "基金", "股东", "券商", "央行"],
        ["下调利率", "增持股票", "发行债券", "公布利润"],
    ),
}


def test_a_chinese_corpus_needs_no_setting(encodings):
    rows = [
        (f"{when}{who}{what}", label)
        for label, parts in PARTS.items()
        for when, who, what in product(["今天", "本周末", ""], *parts)
    ]
    texts, truth = zip(*rows, strict=True)
    rules = parse_rules("冠军 => Sports\n利率 => Finance")
    outcome = run_round(Documents(Corpus(texts), encodings), Supervision(list(PARTS), rules))
    assert outcome.model.encoder.startswith(f"{MULTILINGUAL_ENCODER}@")
    assert accuracy([item.result for item in outcome.predictions], truth) > 0.95
