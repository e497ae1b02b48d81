"""`regal search`: exploring a query before it becomes a rule."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from regal_backend.cli import options
from regal_backend.cli.files import documents_of, screened_inputs
from regal_backend.cli.terminal import printable, progress_bars, remark

if TYPE_CHECKING:
    from regal_core.documents import Documents
    from regal_core.inputs import Inputs


def search(
    data: options.Data,
    query: Annotated[str, Argument(metavar="QUERY", help="As in a rule, without the label.")],
    rules: Annotated[
        list[Path] | None, Option(help="Train on these rules, to split matches by prediction.")
    ] = None,
    model: Annotated[Path | None, Option(help="Or take predictions from a saved model.")] = None,
    count: Annotated[int, Option("-n", "--count", min=0, help="How many matches to show.")] = 10,
    as_json: options.AsJson = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
) -> None:
    """Show what a query matches, and how the matches split by label."""
    from regal_core.claims import label_names
    from regal_core.errors import LimitError, RegalError, RuleError
    from regal_core.inputs import read_inputs
    from regal_core.rules.hints import hint
    from regal_core.rules.library import Library
    from regal_core.rules.query_parser import parse_query
    from regal_core.rules.rules_file import read_rule_set
    from regal_core.rules.screening import check_fields

    known = [source for path in rules or [] for source in read_rule_set(path).sources]
    folders = [Path(), *(path.parent for path in rules or []), data.parent]
    try:
        parsed = parse_query(query, Library(known, folders))
    except RuleError as error:
        raise error.within("QUERY") from None
    inputs = read_inputs(
        data, rules or [], text_column=text_column, label_column=label_column, needs_labels=False
    )
    with progress_bars() as progress:
        documents = documents_of(inputs.corpus, progress)
        matcher = documents.matcher
        check_fields(parsed, matcher)
        try:
            rows = matcher.rows(parsed)
            places = matcher.offsets(parsed, None if as_json else rows[:count])
        except LimitError as error:
            raise RegalError(f"The query was stopped: {error}") from None
        predicted = {} if as_json else _predicted(documents, inputs, model, text_column)
    for line in inputs.remarks:
        remark(printable(line))
    if as_json:
        print(json.dumps([{"row": row, "spans": spans} for row, spans in places.items()]))
        return
    _show(inputs.corpus.texts, places)
    print(f"Matches {len(rows):,} of {len(inputs.corpus):,} documents.")
    if not len(rows) and (advice := hint(query)):
        remark(advice)
    for name, known_labels in (
        ("Predicted", predicted),
        ("Annotated", inputs.supervision.annotations),
    ):
        results = (known_labels[row] for row in rows.tolist() if row in known_labels)
        split = Counter(label for result in results for label in label_names(result))
        shares = (f"{label} {n:,} ({n / split.total():.0%})" for label, n in split.most_common())
        if split:
            print(printable(f"{name}: {', '.join(shares)}"))


def _predicted(
    documents: Documents, inputs: Inputs, model: Path | None, text_column: str | None
) -> Mapping[int, object]:
    from regal_backend.settings import Settings
    from regal_core.encoder.cache import EncodingCache
    from regal_core.model_input import read_table_corpus
    from regal_core.round import run_round
    from regal_core.saved_model import load_model

    if model:
        loaded = load_model(model)
        cache = EncodingCache(documents.folder, loaded.encoder)
        corpus = read_table_corpus(loaded, inputs.table, text_column)
    elif inputs.supervision.rules:
        loaded = run_round(documents, screened_inputs(documents, inputs), Settings.load()).model
        cache, corpus = documents.cache, inputs.corpus
    else:
        return inputs.table.get_predicted_cells("label")
    found = loaded.predict(corpus, cache, documents.progress)
    return {row: item.result for row, item in enumerate(found) if item.result is not None}


def _show(texts: list[str], places: Mapping[int, list[tuple[int, int]]]) -> None:
    from rich.console import Console
    from rich.text import Text

    from regal_core.rules.excerpts import excerpt

    console = Console(soft_wrap=True)
    marked = "{}" if console.is_terminal else "[{}]"
    for row, spans in places.items():
        line = Text.assemble((f"{row:>6}  ", "dim"))
        for piece, is_match in excerpt(texts[row], spans):
            plain = printable(piece)
            line.append(*(marked.format(plain), "bold reverse") if is_match else (plain,))
        console.print(line)
