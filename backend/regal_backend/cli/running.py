"""The commands that run until they are stopped."""

import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from regal_backend.cli import options

_EXAMPLES = {
    "classification": "tickets",
    "multilabel": "feedback",
    "spans": "recipes",
    "aspects": "hotels",
    "answers": "notices",
}
_POLARITIES = ("positive", "negative", "neutral")


def serve(
    host: Annotated[str, Option(help="Any but loopback needs BASIC_AUTH_PASS.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", "-p", min=1, max=65535)] = 9090,
    worker: Annotated[bool, Option(help="Run the jobs too.")] = True,
) -> None:
    """Run the ML backend, with a worker."""
    from regal_backend.server.hosting import listening
    from regal_backend.settings import Settings

    _prepare()
    with suppress(KeyboardInterrupt), listening(Settings.load(), host, port, workers=worker) as app:
        app.run()


def worker() -> None:
    """Run a further worker, on the same MODEL_DIR and REDIS_URL."""
    from regal_backend.jobs.supervisor import Supervisor
    from regal_backend.settings import Settings

    _prepare()
    with suppress(KeyboardInterrupt), Supervisor(Settings.load()):
        print("The worker is running.", flush=True)
        threading.Event().wait()


def demo(
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="By default, a model-written example.")
    ] = None,
    rules: options.Rules = None,
    task: Annotated[
        str, Option(metavar="KIND", help=f"The kind: {', '.join(_EXAMPLES)}.")
    ] = "classification",
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    labels: options.Labels = None,
    question: options.Question = None,
    question_column: options.QuestionColumn = None,
) -> None:
    """Start a local Label Studio, the backend and a project that is ready to review."""
    from regal_backend.cli.files import chosen_kind, read_files
    from regal_backend.demo.project import template
    from regal_backend.demo.run import run_demo
    from regal_backend.resources import EXAMPLES
    from regal_backend.settings import Settings
    from regal_core.kinds.answers import Answering
    from regal_core.labels import distinct_labels, unknown

    if task not in _EXAMPLES:
        raise BadParameter(unknown("kind", task, _EXAMPLES))
    kind = chosen_kind(task, question, question_column)
    if data is None:
        data = EXAMPLES / f"{_EXAMPLES[task]}.jsonl"
        rules = rules or [data.with_suffix(".rules")]
    inputs = read_files(data, rules, text_column, label_column, labels, kind)
    usual = _POLARITIES if task == "aspects" and not labels else ()
    config = template(task, distinct_labels([*usual, *inputs.supervision.labels]))
    questions = kind.question.of_rows(inputs.corpus) if isinstance(kind, Answering) else []
    _prepare()
    with suppress(KeyboardInterrupt):
        say = partial(print, flush=True)
        run_demo(Settings.load(), inputs, config, questions, rules or [], say)


def _prepare() -> None:
    from regal_backend.logs import start_logging
    from regal_backend.processes import exit_on_signals

    start_logging()
    exit_on_signals()
