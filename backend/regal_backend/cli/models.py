"""`regal export` and `regal models`: taking a project's results away, and choosing its model."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from regal_backend.cli import options
from regal_backend.cli.outputs import check_output_paths, list_model_files
from regal_backend.cli.projects import caught_up, served
from regal_backend.cli.terminal import progress_bars, remark, remark_sources

if TYPE_CHECKING:
    from regal_backend.shelf import Shelf

app = Typer(
    help="List, pin and serve a project's models.", no_args_is_help=True, rich_markup_mode=None
)

Version = Annotated[
    str, Argument(metavar="VERSION", help='Its version, the number of its round, or "latest".')
]


def export(
    project: options.ProjectId,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Its extension chooses the format. .json is Label Studio's."),
    ] = None,
    min_score: options.MinScore = 0,
    model: Annotated[
        str | None, Option(metavar="VERSION", help="Export exactly what this model's round had.")
    ] = None,
    control: Annotated[str | None, Option(help="Of several tags, the one to export.")] = None,
    save_model: options.SaveModel = None,
) -> None:
    """Write every task with its label, probabilities and source, or save the model."""
    from regal_backend.annotation_summary import get_annotation_report
    from regal_backend.settings import Settings
    from regal_backend.shelf import RULES_FILE, Shelf
    from regal_backend.takeaway import Takeaway
    from regal_core import saved_model
    from regal_core.corpus.readers import file_format
    from regal_core.corpus.writers import check_output
    from regal_core.exports import FORMATS

    if not (output or save_model):
        raise BadParameter("Give --output, --save-model or both.")
    if output:
        check_output(output, FORMATS)
    model_files = [*list_model_files(save_model), save_model / RULES_FILE] if save_model else []
    check_output_paths([output, *model_files] if output else model_files)
    settings = Settings.load()
    store, source = (served if model else caught_up)(settings, project)
    source = Shelf(store, source.uid).find(model) if model else source
    if save_model:
        save_model.mkdir(parents=True, exist_ok=True)
        for name in (saved_model.ARRAYS, saved_model.VALUES, RULES_FILE):
            shutil.copyfile(store.folder_of(source) / name, save_model / name)
        remark(f"Saved {source.version} in {save_model}.")
    if not output:
        return
    with progress_bars() as progress:
        taken = Takeaway.of(store, source, progress, as_it_was=bool(model))
    extension, names = file_format(output)[0], [item.name for item in taken.config.controls]
    if extension in (".conll", ".spacy", ".npz") and len(names) > 1 and not control:
        raise BadParameter(f"{extension} holds one tag. Choose with --control: {', '.join(names)}.")
    chosen = taken.select(control, min_score)
    if extension == ".json":
        taken.write_tasks(output, min_score)
    else:
        chosen.write(output)
    remark_sources(f"{output} from {source.version}", (item.source for item in chosen.predictions))
    if not model and (annotations := get_annotation_report(settings, project)):
        remark(f"Annotations: {annotations.format_counts()}")
        for line in annotations.format_unreadable():
            remark(line)


@app.command("list")
def list_models(project: options.ProjectId, as_json: options.AsJson = False) -> None:
    """Show the models that are kept, oldest first."""
    from regal_backend.settings import Settings
    from regal_backend.shelf import Shelf

    store, current = served(Settings.load(), project)
    listed = Shelf(store, current.uid).describe()
    if as_json:
        print(json.dumps([item.model_dump(mode="json") for item in listed]))
        return
    for item in listed:
        marks = [*["served"] * item.is_served, *["pinned"] * item.is_pinned]
        print(
            f"{item.version:<18}{item.trained_at:%Y-%m-%d %H:%M}  {item.rules:>4} rules  "
            f"{item.annotations:>5} annotations  {item.quality or 'no figure'}  {', '.join(marks)}"
        )


@app.command()
def pin(version: Version, project: options.ProjectId) -> None:
    """Keep a model for good, with its rules, figures and labels."""
    shelf = _shelf(project)
    model = shelf.find(version)
    print(f"Pinned {model.version} in {shelf.pin(model)}")


@app.command()
def unpin(version: Version, project: options.ProjectId) -> None:
    """Let a pinned model go."""
    shelf = _shelf(project)
    shelf.unpin(model := shelf.find(version))
    print(f"Unpinned {model.version}.")


@app.command()
def serve(version: Version, project: options.ProjectId) -> None:
    """Pin a model and serve it from now on. With "latest", each new model is served again."""
    from contextlib import suppress

    from redis import RedisError

    from regal_backend.jobs.queue import Queues, connect_redis
    from regal_backend.settings import Settings
    from regal_backend.shelf import LATEST

    shelf = _shelf(project)
    model = shelf.find(version)
    shelf.serve(None if version == LATEST else model)
    # Without Redis, stored predictions follow after the next round.
    with suppress(RedisError):
        Queues(connect_redis(Settings.load(), timeout=2)).publishing.request(project)
    until = "and each new model after it" if version == LATEST else "while rounds go on behind it"
    print(f"Serving {model.version}, {until}.")


def _shelf(project: int) -> Shelf:
    from regal_backend.settings import Settings
    from regal_backend.shelf import Shelf

    store, current = served(Settings.load(), project)
    return Shelf(store, current.uid)
