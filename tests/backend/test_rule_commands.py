import json

import pytest

from regal_core.corpus.readers import read_table
from support import regal


@pytest.fixture
def reviews(tmp_path):
    path = tmp_path / "reviews.csv"
    path.write_text(
        "text,label,source,stars\n"
        '"👍🏽 café\r\nbattery life",good,human,5\n'
        "\x1b[2J battery died,bad,model,1\n"
        "nice screen,,,4\n",
        newline="",
    )
    (tmp_path / "parts.txt").write_text("battery life\nbattery\nscreen")
    return path


def test_search_gives_offsets_into_the_untouched_text(reviews):
    found = json.loads(regal("search", reviews, "dict:parts field:stars>3", "--json").stdout)
    assert found == [{"row": 0, "spans": [[9, 21]]}, {"row": 2, "spans": [[5, 11]]}]


def test_search_highlights_counts_and_splits(reviews):
    assert regal("search", reviews, "battery").stdout.splitlines() == [
        "     0  👍🏽 café [battery] life",
        "     1   [2J [battery] died",
        "Matches 2 of 3 documents.",
        "Predicted: bad 1 (100%)",
        "Annotated: good 1 (100%)",
    ]


@pytest.mark.parametrize(
    ("query", "message"),
    [("a NEAR/2", "QUERY:1:9: a word"), ("field:strs>1", 'Did you mean "stars"')],
)
def test_a_bad_search_exits_with_one_message(reviews, query, message):
    done = regal("search", reviews, query)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_spans_keep_annotations_and_survive_a_second_run(tmp_path):
    data, rules, first, second = (tmp_path / n for n in ("a.jsonl", "a.rules", "b.csv", "c.jsonl"))
    given = [None, [], [{"start": 0, "end": 3, "label": "part"}], None]
    texts = ["the fan", "the fan", "the fan", "nothing"]
    rows = [{"text": text, "spans": spans} for text, spans in zip(texts, given, strict=True)]
    data.write_text("\n".join(map(json.dumps, rows)))
    rules.write_text("fan => Part")
    for source, output in ((data, first), (first, second)):
        regal("label", source, "--task", "spans", "--rules", rules, "--rules-only", "-o", output)
    assert [(row["spans"], row["source"]) for row in read_table(second).records] == [
        ([{"start": 4, "end": 7, "label": "Part"}], "rules"),
        ([], "human"),
        ([{"start": 0, "end": 3, "label": "Part"}], "human"),
        (None, "none"),
    ]


def test_check_counts_matches_and_locates_mistakes(reviews, tmp_path):
    rules, program = tmp_path / "a.rules", tmp_path / "p.tal"
    rules.write_text("dict:parts => A\nzebra => B")
    program.write_text('p() <- "a",\n  q().')
    counted = regal("rules", "check", rules, "--data", reviews)
    assert counted.stdout == "       3  dict:parts => A\n       0  zebra => B\n"
    failed = regal("rules", "check", rules, program)
    assert failed.returncode == 2
    assert failed.stderr.startswith(f'{program}:2:3: unknown rule "q"')
