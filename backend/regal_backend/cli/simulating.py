"""`regal simulate`: the loop on a labelled set, with a simulated reviewer."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from regal_backend.cli import options
from regal_backend.cli.files import chosen_kind
from regal_backend.cli.terminal import progress_bars, remark

if TYPE_CHECKING:
    from regal_core.assess.simulation import Point

_TERMS = 100
_COLUMNS = {
    "decisions": "Decisions",
    "annotations": "Annotations",
    "f1": "   F1",
    "precision": "Precision",
    "recall": "Recall",
    "exact": "Exact",
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "auc": "AUC",
    "calibration_error": "ECE",
    "accepted": "Accepted",
    "rules": "Rules",
    "rule_accuracy": "Rule acc",
    "rule_coverage": "Rule cov",
    "coverage": "Covered",
    "label_accuracy": "Label acc",
    "label_auc": "Label AUC",
}


def simulate(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="Holds train.*, and perhaps test.* and seeds.rules.")
    ],
    decisions: Annotated[int, Option(min=0, help="Verdicts on suggested rules.")] = 100,
    annotations: Annotated[int, Option(min=0, help="Documents to annotate.")] = 0,
    batch: Annotated[int, Option(min=1, max=1000, help="Answers between rounds.")] = 20,
    interleave: Annotated[
        bool, Option("--interleave", help="Mix the two, and not decisions first.")
    ] = False,
    careless: Annotated[bool, Option("--careless", help="Flip 10% of the verdicts.")] = False,
    hold_out: Annotated[
        bool, Option("--hold-out", help="Score a fixed fifth of the training rows, for tuning.")
    ] = False,
    seed: Annotated[int, Option(min=0)] = 0,
    rules: options.Rules = None,
    task: Annotated[
        str | None, Option(metavar="KIND", help="By default, the one that the columns suggest.")
    ] = None,
    terms: Annotated[
        int | None,
        Option(min=0, help="For spans: start from the commonest ones. Without seeds, 100."),
    ] = None,
    one_label: Annotated[
        bool, Option("--one-label", help="For spans: find them, whatever their labels.")
    ] = False,
    question: options.Question = None,
    question_column: options.QuestionColumn = None,
    as_json: options.AsJson = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
) -> None:
    """Replay the loop on a labelled set, and print the learning curve."""
    from regal_backend.settings import Settings
    from regal_core.assess import simulation
    from regal_core.assess.labelled_set import LabelledSet
    from regal_core.documents import Documents
    from regal_core.round import NOTHING_TO_ASK

    settings = Settings.load()
    task = task or ("answers" if question or question_column else None)
    data = LabelledSet.read(
        folder,
        rules,
        kind=task and chosen_kind(task, question, question_column),
        hold_out=hold_out,
        text_column=text_column,
        label_column=label_column,
    )
    if data.kind.name == "spans":
        data = data.with_one_label() if one_label else data
        data = data.with_dictionary(_TERMS * (not data.seeds) if terms is None else terms)
    elif one_label or terms:
        raise BadParameter("--terms and --one-label go with spans.")
    plan = simulation.Plan(decisions, annotations, batch, interleave, careless, seed)
    with progress_bars() as progress:
        documents = Documents(data.train, settings.encodings, settings.chosen_encoder, progress)
        points = list(simulation.simulate(data, documents, plan, settings, progress))
    if points[-1].decisions < decisions:
        remark(f"After {points[-1].decisions} decisions: {NOTHING_TO_ASK}")
    curve = [_figures(point) for point in points]
    if as_json:
        verdicts = [str(rule) for rule in points[-1].verdicts]
        print(
            json.dumps(
                curve[-1] | {"scored_on": data.scored_on, "curve": curve, "verdicts": verdicts}
            )
        )
        return
    columns = {key: name for key, name in _COLUMNS.items() if key in curve[0]}
    print(f"The model is scored on {len(data.scored):,} {data.scored_on} rows. Figures are in %.")
    print(*columns.values(), sep="  ")
    for figures in curve:
        print(*(_cell(figures[key]).rjust(len(name)) for key, name in columns.items()), sep="  ")


def _figures(point: Point) -> dict[str, Any]:
    accepted = sum(rule.accepted for rule in point.verdicts)
    return {
        "decisions": point.decisions,
        "annotations": point.annotations,
        **point.figures,
        "accepted": accepted / point.decisions if point.decisions else None,
    }


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return str(value) if isinstance(value, int) else f"{100 * value:.1f}"
