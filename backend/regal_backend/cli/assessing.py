"""`regal assess` and `regal explain`: how good the labels are, and why a text got its own."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from regal_backend.cli import options
from regal_backend.cli.files import chosen_kind, documents_of, read_files, screened_inputs, trained
from regal_backend.cli.projects import caught_up
from regal_backend.cli.terminal import printable, progress_bars
from regal_core.errors import RegalError

if TYPE_CHECKING:
    from regal_core.assess.findings import Assessment

_LISTED = 20


def assess(
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="A file in which some rows have a label.")
    ] = None,
    project: Annotated[int | None, Option(min=1, help="Or a connected project.")] = None,
    rules: options.Rules = None,
    task: options.Kind = "classification",
    as_json: options.AsJson = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    labels: options.Labels = None,
    question: options.Question = None,
    question_column: options.QuestionColumn = None,
) -> None:
    """Estimate how good the labels are, and say what to do next."""
    from regal_backend.settings import Settings
    from regal_core.assess import assessment
    from regal_core.assess.advice import advise

    settings, regression = Settings.load(), None
    if data and not project:
        kind = chosen_kind(task, question, question_column)
        inputs = read_files(data, rules, text_column, label_column, labels, kind)
        with progress_bars() as progress:
            documents = documents_of(inputs.corpus, progress)
            supervision = screened_inputs(documents, inputs, kind)
            outcome = trained(documents, supervision, kind)
            known = assessment.Circumstances(inputs.table.prefills)
            found = assessment.assess(documents, outcome, known)
        advice, link = advise(found, None), "row "
    elif project and not data:
        store, model = caught_up(settings, project)
        if (assessed := store.assessed(model)) is None:
            raise RegalError(f"{model.version} has not been assessed. See: regal status")
        found, advice, regression = assessed.findings, assessed.advice, assessed.regression
        link = f"{settings.studio_link}/projects/{project}/data?task="
    else:
        raise BadParameter("Give either DATA or --project.")
    if as_json:
        figures: dict[str, object] = {"accuracy": None, "f1": None, "interval": None}
        if found.quality:
            figures |= {found.measure: found.quality.value, "interval": found.quality.interval}
        rest = found.model_dump(mode="json", exclude={"quality", "held_out"})
        for listed, rule in zip(rest["rules"], found.rules, strict=True):
            listed["precision"] = rule.precision
        print(json.dumps(figures | rest | {"advice": advice, "regression": regression}))
        return
    for line in filter(None, [found.headline, found.on_prefills, regression, f"Next: {advice}"]):
        print(printable(line))
    for line in _details(found, lambda number: f"{link}{number}"):
        print(printable(line))


def _details(found: Assessment, link: Callable[[int], str]) -> Iterator[str]:
    if found.labels:
        width = max(len("Label"), *(len(item.label) for item in found.labels))
        yield from ("", f"{'Label':<{width}}  Documents  Annotated  F1")
        for item in found.labels:
            counts = f"{item.documents:>9,}  {item.annotated:>9,}"
            yield f"{item.label:<{width}}  {counts}  {item.f1 or '-'}"
    if found.rules:
        yield from ("", "Coverage  Overlap  Conflict  Precision  Weight  Only vote  Decides  Rule")
        for rule in found.rules:
            checked = f"{rule.agreeing}/{rule.annotated}" if rule.annotated else "-"
            yield (
                f"{rule.coverage:>8.1%}  {rule.overlap:>7.0%}  {rule.conflict:>8.0%}  "
                f"{checked:>9}  {rule.weight:>6.1f}  {rule.sole:>9,}  {rule.decisive:>7,}  "
                f"{rule.query} => {rule.label}"
            )
    if found.suspects:
        yield from ("", f"Annotations that are probably wrong ({len(found.suspects)}):")
        for own in found.suspects[:_LISTED]:
            yield f"  {link(own.id)}  annotated {own.annotated}, and the model says {own.predicted}"


def explain(
    model: Annotated[Path, Argument(metavar="MODEL", help="A folder from --save-model.")],
    text: Annotated[str, Argument(metavar="TEXT")],
    question: Annotated[str | None, Option(help="For answers: the text's question.")] = None,
    field_options: Annotated[
        list[str] | None,
        Option(
            "--field",
            metavar="KEY=VALUE",
            help="Another field of the task, such as its subject. Can be given several times.",
        ),
    ] = None,
) -> None:
    """Say why a saved model gives a text its result."""
    from regal_core.assess import explanation
    from regal_core.saved_model import load_model

    fields = {"question": question} if question else {}
    for option in field_options or []:
        key, separator, value = option.partition("=")
        if not (key and separator):
            raise BadParameter(f"--field takes KEY=VALUE, and got {option!r}.")
        fields[key] = value
    found = explanation.explain_input(load_model(model), text, fields)

    def quoted(places: list[tuple[int, int]]) -> str:
        return ", ".join(f'"{found.text[start:end]}"' for start, end in places[:_LISTED])

    chances = [f"{label} {share:.0%}" for label, share in found.chances.items() if share >= 0.005]
    lines = [
        found.reason,
        *[f"Probabilities: {', '.join(chances)}"] * bool(chances),
        *[f"The model attends to: {quoted(found.snippets)}"] * bool(found.snippets),
        *(
            f"{'For' if v.prevailed else 'Against'}: {v.rule}  {quoted(v.places)}"
            for v in found.votes
        ),
    ]
    print(*map(printable, lines), sep="\n")
