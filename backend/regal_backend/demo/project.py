"""A Label Studio project made from a data file."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from xml.etree.ElementTree import SubElement, indent, tostring

from defusedxml.ElementTree import parse

from regal_backend.jobs.snapshot import fingerprint
from regal_backend.resources import LABEL_CONFIGS
from regal_backend.studio.client import Studio
from regal_backend.studio.importing import import_tasks
from regal_backend.studio.label_config import parse_config
from regal_backend.studio.tabs import add_tab
from regal_core.corpus.annotations import EVIDENCE_CONTROL, Json
from regal_core.inputs import Inputs

_IMPORT_SIZE = 10_000
_TITLE_LENGTH = 34
_COLOURS = ("#1c7ed6", "#f08c00", "#2f9e44", "#e03131", "#9c36b5", "#0c8599", "#e64980", "#868e96")


def template(name: str, labels: Sequence[str], *, evidence: bool = True) -> str:
    """One of ours, with these labels in place of its own."""
    view = parse(LABEL_CONFIGS / f"{name}.xml").getroot()
    assert view is not None
    for part in [] if evidence else view.findall(f"View/Labels[@name='{EVIDENCE_CONTROL}']/.."):
        view.remove(part)
    for control in [*view.iter("Choices"), *view.iter("Labels")]:
        # A lone label, such as Aspect or Answer, is part of the template.
        if len(control) > 1:
            colours = cycle(_COLOURS)
            del control[:]
            for label in labels:
                colour = {"background": next(colours)} if control.tag == "Labels" else {}
                SubElement(control, control.tag.removesuffix("s"), {"value": label, **colour})
    indent(view)
    return tostring(view, encoding="unicode")


def is_fully_labelled(inputs: Inputs) -> bool:
    return len(inputs.supervision.annotations) >= int(inputs.corpus.has_text.sum())


def demo_project(studio: Studio, inputs: Inputs, config: str, questions: Sequence[str]) -> int:
    """The project for this data, which an earlier demo may have made or begun."""
    mark = f"Made by regal demo. [{fingerprint(inputs.corpus.keys, config, questions)}]"
    project_id = next((p.id for p in studio.projects() if p.fields["description"] == mark), None)
    if project_id is None:
        name = Path(inputs.table.name).name.partition(".")[0][:_TITLE_LENGTH]
        fields = {"title": f"Demo: {name}", "description": mark, "label_config": config}
        project_id = int(studio.post("api/projects/", fields)["id"])
        widths = {"total_annotations": 70, "predictions_score": 140, "predictions_results": 270}
        add_tab(studio, project_id, "Predictions", {"data.text": 640, **widths})

    [control], texts = parse_config(config).controls, inputs.corpus.texts
    tasks: list[Json] = [{"data": {"text": text}} for text in texts]
    for task, question in zip(tasks, questions, strict=False):
        task["data"]["question"] = question
    # With every answer given, there would be nothing to try.
    for row, answer in {} if is_fully_labelled(inputs) else inputs.supervision.annotations.items():
        tasks[row]["annotations"] = [{"result": control.results(answer, texts[row], "imported")}]
    present = studio.get(f"api/projects/{project_id}/")["task_number"]
    for start in range(present, len(tasks), _IMPORT_SIZE):
        import_tasks(studio, project_id, tasks[start : start + _IMPORT_SIZE])
    return project_id
