"""The examples in the docs, run as they are printed."""

import json
import re
import shlex

import pytest

from regal_backend.settings import Settings
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.rules.library import Library
from regal_core.rules.query_parser import parse_query
from regal_core.rules.rules_file import parse_rules
from regal_core.rules.source import Source
from regal_core.rules.tal.syntax import LABEL_NAMES, MARK_NAMES
from support import ROOT, needs_knowledge, regal

QUERIES, TAL, KINDS = ((ROOT / "docs" / f"{n}.md").read_text() for n in ("queries", "tal", "kinds"))
FILES = [Source.of(*found) for found in re.findall(r"```\w+ (\S+)\n(.*?)```", QUERIES + TAL, re.S)]


def rows(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]


QUERY_ROWS = [
    row
    for table in re.findall(r"\| Does not match \|\n.*\n((?:\|.*\n)+)", QUERIES)
    for row in rows(table)
]
PROGRAMS = re.findall(r"```tal\n([^`]*)```\n\n\| Text .*\n.*\n((?:\|.*\n)+)", TAL)


def test_no_example_is_overlooked():
    assert len(PROGRAMS) == TAL.count("```tal\n") > 0
    assert len(QUERY_ROWS) == len(re.findall(r"^\| `", QUERIES.split("## Limits")[0], re.M)) > 0


@pytest.mark.parametrize(("query", "hit", "miss"), QUERY_ROWS, ids=[row[0] for row in QUERY_ROWS])
def test_a_query_marks_what_is_bold(query, hit, miss, encodings):
    if hit.startswith("`"):
        corpus = Corpus(["text"] * 2, [json.loads(cell.strip("`")) for cell in (hit, miss)])
    else:
        corpus = Corpus([hit.replace("**", ""), miss])
    stars = [found.start() - 2 * n for n, found in enumerate(re.finditer(r"\*\*", hit))]
    with needs_knowledge():
        parsed = parse_query(query.strip("`"), Library(FILES))
        found = Documents(corpus, encodings).matcher.offsets(parsed)
    assert found == {0: list(zip(stars[::2], stars[1::2], strict=True))}


@pytest.mark.parametrize(("program", "table"), PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_program_gives_the_results_shown(program, table, encodings):
    texts, expected = zip(*rows(table), strict=True)
    query = parse_query("program:shown", Library([*FILES, Source.of("shown.tal", program)]))
    found = [{} for _ in texts]
    with needs_knowledge():
        results = query.placed_results(Documents(Corpus(texts), encodings).matcher)
    for row, (start, end), attributes in results:
        label = "".join(f": {attributes[name]}" for name in LABEL_NAMES if name in attributes)
        others = [f"{k}: {v}" for k, v in attributes.items() if k not in LABEL_NAMES + MARK_NAMES]
        line = texts[row][start:end] + label + f" {{{', '.join(others)}}}" * bool(others)
        # Of results that overlap, the longest is the one that is marked.
        if not any(first <= start and end <= last for first, last in found[row]):
            found[row][start, end] = line
    assert tuple("; ".join(own.values()) for own in found) == expected


@pytest.mark.parametrize("page", ["exporting.md", "files.md", "rules.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    if page == "exporting.md":
        assert names["prediction"].result == "Delivery"
    else:
        assert names["outcome"].report.rules >= 12


def test_the_example_of_a_rules_file_reads():
    [text] = re.findall(r"```\n(# Seeds.*?)```", (ROOT / "docs/rules.md").read_text(), re.S)
    assert [rule.verdict for rule in parse_rules(text)][:3] == ["accept", "reject", "always"]


@pytest.mark.parametrize("command", re.findall(r"```sh\nregal (.*)\n", QUERIES + TAL + KINDS))
def test_the_commands_run(command, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    done = regal(*shlex.split(command))
    assert done.returncode == 0, done.stderr
    assert re.search(r"Matches [1-9]|rules [1-9]", done.stdout + done.stderr)


def test_the_readmes_commands_on_files_run(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    [block] = re.findall(r"## On files\n\n```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert [regal(*shlex.split(line)[1:]).returncode for line in block.splitlines()] == [0] * 5


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_the_docs_name_only_commands_options_and_settings_that_exist(page):
    text = page.read_text()
    for line in re.findall(r"(?:^|`)regal ([^`\n#]+)", text, re.M):
        words = line.split()
        command = words[: 2 if words[0] in ("models", "rules") else 1]
        shown = regal(*command, "--help")
        assert shown.returncode == 0, line
        assert {*re.findall(r"--[a-z-]+", line)} <= {*re.findall(r"--[a-z-]+", shown.stdout)}, line
    known = {field.validation_alias for field in Settings.model_fields.values()}
    assert {*re.findall(r"REGAL_[A-Z_]+", text)} <= known
