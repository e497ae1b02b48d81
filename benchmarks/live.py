"""The loop in a real Label Studio, on the same machine. Two parts of `speed.py`."""

import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx
import numpy as np
import psutil

from mixed_texts import mixed_texts
from regal_backend.connection.commands import connect_project
from regal_backend.demo.local_studio import free_port, local_studio
from regal_backend.demo.project import template
from regal_backend.processes import Child, python_module
from regal_backend.review.rules_project import RulesProject
from regal_backend.settings import PROJECT_HEADER, Settings
from regal_backend.status import project_status
from regal_backend.store import ProjectStore
from regal_backend.studio.client import Studio, StudioError
from regal_backend.studio.importing import import_tasks
from regal_core.assess.labelled_set import LabelledSet
from regal_core.options import ENGLISH_ENCODER
from scaling import SIZES, growth_table
from timing import compared, seconds

_ANNOTATORS = 10
_SECONDS_A_TASK = 10


def wait_for(condition: Callable[[], object], pause: float = 0.05) -> None:
    while not condition():
        time.sleep(pause)


def is_up(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health").is_success
    except httpx.HTTPError:
        return False


def chosen(control: str, value: str, to_name: str) -> dict:
    where = {"from_name": control, "to_name": to_name, "origin": "manual"}
    return {"result": [where | {"type": "choices", "value": {"choices": [value]}}]}


class Loop:
    def __init__(self, labels: list[str], log: Path) -> None:
        self.settings, self.labels, self.studio_log = Settings.load(), labels, log
        self.studio, config = (
            Studio(self.settings),
            template("classification", labels, evidence=False),
        )
        made = self.studio.post("api/projects/", {"title": "News", "label_config": config})
        self.project = self.studio.require_project(made["id"])
        self.store = ProjectStore(self.settings.model_dir, self.project.id)
        self.http = httpx.Client(base_url=self.settings.backend_url, timeout=300)
        self.asked = {"project": self.project.uid, "schema": config}

    def add(self, texts: list[str], truth: list[str]) -> None:
        self.texts, self.truth = texts, truth
        for start in range(0, len(texts), 25_000):
            tasks = [{"data": {"text": text}} for text in texts[start : start + 25_000]]
            import_tasks(self.studio, self.project.id, tasks)

    def connect(self, rules: Path, **options) -> None:
        if options:
            fields = {
                "project": self.project.id,
                "url": self.settings.backend_url,
                "title": "REGAL",
            }
            self.studio.post("api/ml/", fields | {"extra_params": options})
        holder = connect_project(self.settings, self.project.id, [rules], lambda change: None)
        self.rules = RulesProject(self.studio, holder)

    def until(self, reached: Callable) -> None:
        wait_for(
            lambda: self.store.latest() and reached(project_status(self.settings, self.project.id)),
            0.5,
        )

    def until_served(self, task_id: int, annotation: dict) -> float:
        """From the start of the submit until /setup reports a new model."""

        def version() -> str:
            return self.http.post("/setup", json=self.asked).json()["model_version"]

        before, started = version(), time.perf_counter()
        self.studio.post(f"api/tasks/{task_id}/annotations/", annotation)
        wait_for(lambda: version() != before, 0.1)
        return time.perf_counter() - started

    def verdict(self) -> float:
        """After three seconds to read the rule."""
        time.sleep(3)
        wait_for(lambda: self.rules.read(self.labels).waiting, 1)
        task = next(iter(self.rules.read(self.labels).waiting.values()))
        return self.until_served(task["id"], chosen("verdict", "Accept", "stats"))

    def annotation(self, row: int) -> float:
        time.sleep(3)
        return self.until_served(row + 1, chosen("label", self.truth[row], "text"))

    def predict(self, tasks: list[dict]) -> None:
        asked = {"project": self.project.uid, "tasks": tasks}
        self.http.post("/predict", json=asked).raise_for_status()

    def known(self, rows) -> list[dict]:
        return [{"id": row + 1, "data": {"text": self.texts[row]}} for row in rows]

    def worker_gb(self) -> float:
        """The most that the round worker has held."""
        family = psutil.Process().children(recursive=True)
        own = (p for p in family if p.cmdline()[-1:] == ["round"] and "-I" not in p.cmdline())
        status = Path(f"/proc/{next(own).pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1e6


@contextmanager
def running(labels: list[str]) -> Iterator[Loop]:
    command, port = Settings.load().label_studio_command, free_port()
    with (
        tempfile.TemporaryDirectory() as scratch,
        local_studio(command, Path(scratch, "label-studio"), free_port()) as local,
    ):
        url, others = (
            f"http://127.0.0.1:{port}",
            ("REDIS_URL", "BASIC_AUTH_USER", "BASIC_AUTH_PASS"),
        )
        own = {"LABEL_STUDIO_URL": local.url, "LABEL_STUDIO_API_KEY": local.token}
        own |= {"MODEL_DIR": scratch, "REGAL_BACKEND_URL": url, **dict.fromkeys(others, "")}
        with patch.dict(os.environ, own):
            loop = Loop(labels, Path(scratch, "label-studio", "label-studio.log"))
            backend = Child(python_module("regal_backend", "serve", "--port", str(port)))
        loop.variables = os.environ | own
        try:
            wait_for(lambda: is_up(url))
            yield loop
        finally:
            backend.stop()


def under_load(loop: Loop, duration: float) -> tuple[dict[str, list[float]], int]:
    """Times of our quick endpoints, and the failures that Label Studio met, as annotators work."""
    stop, timings, failures = threading.Event(), defaultdict(list), []

    def annotate(draw: random.Random) -> None:
        while not stop.wait(draw.uniform(0, 2 * _SECONDS_A_TASK)):
            row = draw.randrange(len(loop.texts))
            try:
                loop.studio.get(f"api/projects/{loop.project.id}/next/")
                answer = chosen("label", loop.truth[row], "text")
                loop.studio.post(f"api/tasks/{row + 1}/annotations/", answer)
            except StudioError as error:
                failures.append(error)

    people = [
        threading.Thread(target=annotate, args=[random.Random(n)]) for n in range(_ANNOTATORS)
    ]
    for person in people:
        person.start()
    ours, deadline = {PROJECT_HEADER: str(loop.project.id)}, time.monotonic() + duration
    while time.monotonic() < deadline:
        timings["/health"].append(seconds(loop.http.get, "/health"))
        timings["/setup"].append(seconds(lambda: loop.http.post("/setup", json=loop.asked)))
        timings["/webhook"].append(
            seconds(lambda: loop.http.post("/webhook", json={}, headers=ours))
        )
        time.sleep(0.2)
    stop.set()
    for person in people:
        person.join()
    return timings, len(failures) + loop.studio_log.read_text().count("timed out")


def predicting(loop: Loop, fresh: list[str]):
    from transformers import pipeline

    peer, name = pipeline("feature-extraction", ENGLISH_ENCODER), "a transformers pipeline"
    theirs = np.percentile([seconds(peer, text) for text in fresh], 95)
    known = [seconds(loop.predict, loop.known([row])) for row in range(200)]
    new = [seconds(loop.predict, [{"data": {"text": text}}]) for text in fresh]
    yield compared(
        "`/predict`, one known task, 95th percentile", np.percentile(known, 95), name, theirs
    )
    yield compared(
        "`/predict`, one new text, 95th percentile", np.percentile(new, 95), name, theirs
    )
    many = seconds(loop.predict, loop.known(range(2000)))
    yield compared("`/predict`, 2,000 known tasks", many, name, seconds(peer, loop.texts[:2000]))


def beside_peers(folder: Path) -> list[list[str]]:
    data = LabelledSet.read(folder / "agnews")
    with running(data.labels) as loop:
        loop.add(data.train.texts, list(data.train_truth))
        started = time.perf_counter()
        loop.connect(folder / "agnews" / "seeds.rules")
        loop.until(lambda status: status.open_suggestions)
        first = time.perf_counter() - started
        early = np.median([loop.verdict() for _ in range(3)])
        loop.until(lambda status: status.model.encoded_tasks == status.model.tasks)
        whole = time.perf_counter() - started
        loop.until(lambda status: status.doing == "idle" and not status.stored_predictions.missing)
        work = f"Connecting {len(loop.texts):,} tasks, until the first suggestions"
        rows = [
            compared(work, first, "encoding all first", whole),
            compared("Until every prediction is stored", time.perf_counter() - started),
            compared("A verdict until it is served, during encoding, median of 3", early),
            compared("A verdict, median of 10", np.median([loop.verdict() for _ in range(10)])),
            compared("An annotation, median of 15", np.median([*map(loop.annotation, range(15))])),
        ]
        timings, failures = under_load(loop, 90)
        for path, own in timings.items():
            work = f"`{path}` with ten annotators at work, 99th percentile of {len(own)}"
            rows.append(compared(work, np.percentile(own, 99)))
        rows.append(["Timeouts and failures in Label Studio", str(failures), "", "", ""])
        rows.append(compared("The round worker's memory", loop.worker_gb(), unit="GB"))
        loop.until(lambda status: status.doing == "idle")
        return [*rows, *predicting(loop, data.scored.texts[:200])]


def at_size(folder: Path, data: LabelledSet, size: int) -> dict[str, float]:
    with running(data.labels) as loop:
        loop.add(*mixed_texts(data, size, loop.store.encodings))
        started = time.perf_counter()
        loop.connect(folder / "agnews" / "seeds.rules", store_predictions=False)
        loop.until(lambda status: status.open_suggestions)
        found = {"Reading the project, and the first round": time.perf_counter() - started}
        found["A verdict until it is served, median of 5"] = np.median(
            [loop.verdict() for _ in range(5)]
        )
        loop.until(lambda status: status.doing == "idle" and status.quality)
        found["The round worker's memory"] = loop.worker_gb()

        token = (
            loop.http.get("/report/login").text.partition('form_token" value="')[2].split('"')[0]
        )
        login = {"form_token": token, "secret": loop.variables["LABEL_STUDIO_API_KEY"]}
        loop.http.post("/report/login", data=login)
        pages = {
            "The report page": "",
            "Its first search": "/matches?q=oil",
            "A later search": "/matches?q=profit* NEAR/5 quarter",
            "Explaining a task": "/tasks/7",
        }
        for name, path in pages.items():
            address = f"/report/{loop.project.id}{path}"
            found[name] = seconds(lambda a=address: loop.http.get(a).raise_for_status())
        output = loop.settings.model_dir / "out.csv"
        export = [Path(sys.executable).with_name("regal"), "export", "--project", "1", "-o", output]
        found["`regal export` to CSV"] = seconds(
            lambda: subprocess.run(export, env=loop.variables, check=True)
        )
    print(size, found, flush=True)
    return found


def scaling_table(folder: Path) -> str:
    data = LabelledSet.read(folder / "agnews")
    return growth_table({size: at_size(folder, data, size) for size in SIZES})
