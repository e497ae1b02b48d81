"""The commands that work on files, with no server."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from regal_backend.cli import options
from regal_backend.cli.outputs import check_output_paths, list_model_files, list_source_files
from regal_backend.cli.terminal import printable, progress_bars, remark, remark_sources
from regal_core.errors import LimitError, RegalError
from regal_core.progress import Progress

if TYPE_CHECKING:
    from regal_core.corpus.corpus import Corpus
    from regal_core.documents import Documents
    from regal_core.exports import Export
    from regal_core.inputs import Inputs
    from regal_core.kinds.protocol import Supervision, TaskKind
    from regal_core.round import Round


def label(
    data: options.Data,
    output: options.Output,
    rules: options.Rules = None,
    task: options.Kind = "classification",
    rules_only: Annotated[
        bool, Option("--rules-only", help="Label only what the rules match, with no model.")
    ] = False,
    attributes: Annotated[
        bool, Option("--attributes", help="Give each span the variables of its TAL program.")
    ] = False,
    save_model: options.SaveModel = None,
    min_score: options.MinScore = 0,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    labels: options.Labels = None,
    question: options.Question = None,
    question_column: options.QuestionColumn = None,
) -> None:
    """Label every row of a file, from rules and the rows that have a label."""
    from regal_backend.settings import Settings
    from regal_core import saved_model
    from regal_core.corpus.writers import check_table_fits
    from regal_core.exports import Export, check_export
    from regal_core.kinds.protocol import NO_PREDICTION
    from regal_core.kinds.spans import add_attributes
    from regal_core.round import apply_rules

    if rules_only and save_model:
        raise BadParameter("--rules-only trains no model, so there is none to save.")
    if attributes and task != "spans":
        raise BadParameter("--attributes goes with --task spans.")
    kind = chosen_kind(task, question, question_column)
    check_export(output, kind)
    output_paths = [output, *list_model_files(save_model)]
    check_output_paths(output_paths, [data, *(rules or [])])
    inputs = read_files(data, rules, text_column, label_column, labels, kind)
    check_output_paths(output_paths, list_source_files(rules or [], inputs.supervision.rules))
    check_table_fits(output, inputs.table)
    with progress_bars() as progress:
        documents = documents_of(inputs.corpus, progress)
        supervision = screened_inputs(documents, inputs, kind)
        if rules_only:
            predictions = apply_rules(documents, supervision, Settings.load(), kind=kind)
        else:
            outcome = trained(documents, supervision, kind)
            predictions = outcome.predictions
    if attributes:
        add_attributes(predictions, supervision.rules, documents.matcher)
    if save_model:
        saved_model.save_model(outcome.model, save_model)
    # A prediction does not take the place of a human answer that could not be read.
    for row in inputs.unreadable_rows:
        predictions[row] = NO_PREDICTION
    told = supervision.labels, supervision.rules
    _write(output, Export(inputs.table, documents, kind, predictions, *told).above(min_score))


def suggest(
    data: options.Data,
    rules: options.Rules = None,
    count: Annotated[int, Option("-n", "--count", min=1, max=10_000, help="How many.")] = 20,
    task: options.Kind = "classification",
    as_json: options.AsJson = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    labels: options.Labels = None,
    question: options.Question = None,
    question_column: options.QuestionColumn = None,
) -> None:
    """Suggest new rules, best first, in the form of a .rules file."""
    from regal_core.round import NOTHING_TO_ASK

    kind = chosen_kind(task, question, question_column)
    inputs = read_files(data, rules, text_column, label_column, labels, kind)
    with progress_bars() as progress:
        documents = documents_of(inputs.corpus, progress)
        found = trained(
            documents, screened_inputs(documents, inputs, kind), kind, count
        ).suggestions
    if not found:
        remark(NOTHING_TO_ASK)
    if as_json:
        listed = [
            {
                "query": item.rule.text,
                "label": item.rule.label,
                "precision": round(item.precision, 4),
                "rows": item.rows.tolist(),
            }
            for item in found
        ]
        print(json.dumps(listed, ensure_ascii=False))
        return
    for item in found:
        print(f"# {len(item.rows):,} matches, estimated precision {item.precision:.0%}")
        print(item.rule)


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A folder from label --save-model.")],
    data: options.Data,
    output: options.Output,
    min_score: options.MinScore = 0,
    text_column: options.TextColumn = None,
    question: options.Question = None,
    question_column: options.QuestionColumn = None,
) -> None:
    """Label every row of a file with a saved model."""
    from regal_core.corpus.readers import read_table
    from regal_core.corpus.writers import check_table_fits
    from regal_core.encoder.cache import EncodingCache
    from regal_core.exports import Export, check_export
    from regal_core.kinds import KINDS
    from regal_core.kinds.answers import AnswerModel, Question
    from regal_core.labels import find_label
    from regal_core.model_input import read_table_corpus
    from regal_core.saved_model import load_model

    loaded = load_model(model)
    check_export(output, kind := KINDS[loaded.kind])
    check_output_paths([output], [data, *list_model_files(model), *model.glob("*.rules")])
    table = read_table(data, text_column)
    check_table_fits(output, table)
    if table.export and any(table.export.annotations):
        remark(f"The annotations in {data} are not used: `predict` labels every row.")
    if question or question_column:
        chosen_kind(loaded.kind, question, question_column)
    if isinstance(loaded, AnswerModel):
        if question or question_column:
            loaded = replace(loaded, question=Question(question, question_column or Question.field))
        elif loaded.question.fixed and find_label(Question.field, table.columns):
            raise RegalError(
                f'The model asks "{loaded.question.fixed}", and {data} has questions of its own. '
                "Choose with --question or --question-column."
            )
    corpus = read_table_corpus(loaded, table, text_column)
    cache = EncodingCache(_encodings(), loaded.encoder)
    with progress_bars() as progress:
        predictions = loaded.judge(documents := loaded.reading(corpus, cache, progress))
    told = loaded.labels, loaded.rules
    _write(output, Export(table, documents, kind, predictions, *told).above(min_score))


def read_files(
    data: Path,
    rules: Sequence[Path] | None,
    text_column: str | None,
    label_column: str | None,
    labels: str | None,
    kind: str | TaskKind = "classification",
) -> Inputs:
    from regal_core.inputs import read_inputs

    inputs = read_inputs(
        data,
        rules or [],
        kind=kind,
        text_column=text_column,
        label_column=label_column,
        labels=labels.split(",") if labels else None,
    )
    for line in inputs.remarks:
        remark(printable(line))
    return inputs


def documents_of(corpus: Corpus, progress: Progress) -> Documents:
    from regal_backend.settings import Settings
    from regal_core.documents import Documents

    return Documents(corpus, _encodings(), Settings.load().chosen_encoder, progress)


def _encodings() -> Path:
    """The cache, cut to its budget before the work, so that nothing goes while it is needed."""
    from regal_backend.settings import Settings
    from regal_core.shards import trim

    settings = Settings.load()
    trim(settings.encodings, settings.cache_gb * 1e9)
    return settings.encodings


def screened_inputs(
    documents: Documents, inputs: Inputs, kind: str | TaskKind = "classification"
) -> Supervision:
    """Says what is wrong with the rules before the encoding, which can take minutes."""
    from regal_core.kinds import find_kind
    from regal_core.round import screened

    supervision, screening = screened(documents, inputs.supervision, find_kind(kind))
    for rule, reason in screening.set_aside.items():
        if not isinstance(reason, LimitError):
            raise RegalError(f"{rule}: {reason}")
    for line in screening.remarks():
        remark(line)
    return supervision


def chosen_kind(name: str, question: str | None, column: str | None) -> TaskKind:
    from regal_core.kinds import find_kind
    from regal_core.kinds.answers import Answering, Question

    kind = find_kind("spans" if name == "aspects" else name)
    if not (question or column):
        return kind
    if not isinstance(kind, Answering) or (question and column):
        raise BadParameter(
            "--task answers takes --question or --question-column, and only it does."
        )
    return Answering(Question(question, column or Question.field))


def trained(
    documents: Documents, supervision: Supervision, kind: TaskKind, suggestions: int = 0
) -> Round:
    from regal_backend.settings import Settings
    from regal_core.round import run_round

    found = run_round(documents, supervision, Settings.load(), kind=kind, suggestions=suggestions)
    for line in found.remarks(unmatched=False):
        remark(line)
    return found


def _write(output: Path, export: Export) -> None:
    export.write(output)
    remark_sources(str(output), (prediction.source for prediction in export.predictions))
