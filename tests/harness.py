"""A running backend and a project in a real Label Studio, driven as users drive them."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

import httpx
import pyarrow.parquet as pq

from regal_backend.demo.local_studio import free_port
from regal_backend.processes import Child
from regal_backend.review.project_setup import find_rules_project
from regal_backend.settings import Settings
from regal_backend.status import project_status
from regal_backend.store import Link, ProjectStore
from regal_backend.studio.client import Project
from support import LABELS, SEEDS_FILE, TEXTS, answer, classification_config, eventually, regal


class Backend:
    def __init__(self, label_studio, folder, variables=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "backend.log"
        self.variables = {
            "LABEL_STUDIO_URL": label_studio.url,
            "LABEL_STUDIO_API_KEY": label_studio.token,
            "MODEL_DIR": str(folder / "models"),
            "REGAL_BACKEND_URL": self.url,
            # Most tests want every task prefilled, and in order.
            "REGAL_AUDIT_SHARE": "0",
            "REGAL_ORDER_TASKS": "false",
            **(variables or {}),
        }
        ours = {k: v for k, v in self.variables.items() if k not in ("PATH", "HF_HUB_OFFLINE")}
        self.settings = Settings(**ours)

    @contextmanager
    def started(self, command):
        """The port is added to the command."""
        with self.log.open("ab") as log:
            child = Child([*command, str(self.port)], self.variables, log)
        try:
            eventually(lambda: self.is_up() or not child.is_alive)
            assert child.is_alive, self.log.read_text()
            yield self
        finally:
            child.stop()

    def is_up(self):
        with suppress(httpx.HTTPError):
            return httpx.get(f"{self.url}/health").is_success
        return False

    def run(self, *arguments, **variables) -> subprocess.CompletedProcess:
        return regal(*arguments, variables=self.variables | variables)


class LiveProject:
    def __init__(self, studio, backend, data=None, config=None, **fields):
        self.studio, self.backend = studio, backend
        fields = {
            "title": "Tickets",
            "label_config": config or classification_config(LABELS),
        } | fields
        self.project = Project(studio.post("api/projects/", fields))
        self.id = self.project.id
        self.store = ProjectStore(backend.settings.model_dir, self.id)
        self.task_ids = self.add([{"text": text} for text in TEXTS[:200]] if data is None else data)

    @classmethod
    def open(cls, studio, backend, project_id):
        """Return a project that exists already."""
        project = cls.__new__(cls)
        project.studio, project.backend, project.id = studio, backend, project_id
        project.project = studio.require_project(project_id)
        project.store = ProjectStore(backend.settings.model_dir, project_id)
        project.task_ids = [task["id"] for task in project.tasks()]
        return project

    def add(self, tasks):
        path = f"api/projects/{self.id}/import"
        return (
            self.studio.request("POST", path, body=tasks, params={"return_task_ids": True}).json()[
                "task_ids"
            ]
            if tasks
            else []
        )

    def command(self, name, *arguments, **variables):
        return self.backend.run(*name.split(), "--project", self.id, *arguments, **variables)

    def connect(self, rules=SEEDS_FILE):
        done = self.command("connect", *(["--rules", rules] if rules else []))
        assert done.returncode == 0, done.stderr
        self.said = done.stdout
        self.settled()
        return self

    def paste_url(self, **fields):
        """What Settings → Model sends."""
        if password := self.backend.settings.password:
            login = {"basic_auth_user": "regal", "basic_auth_pass": password}
            fields |= {"auth_method": "BASIC_AUTH", **login}
        fields = {"project": self.id, "url": self.backend.url, "title": "Mine"} | fields
        return self.studio.post("api/ml/", fields)

    def status(self):
        return project_status(self.backend.settings, self.id)

    def settled(self):
        """The status once no job is waiting or running."""

        def is_idle():
            return self.store.read(Link) and self.status().doing == self.status().doing == "idle"

        eventually(is_idle)
        assert self.status().error is None
        return self.status()

    @property
    def rules_id(self):
        return find_rules_project(self.studio, self.project, None).id

    def fields(self):
        return self.studio.require_project(self.id).fields

    def tasks(self, project_id=None):
        query = {"project": project_id or self.id, "fields": "all", "page_size": 5000}
        tasks = []
        for page_number in count(1):
            page = self.studio.get("api/tasks/", page=page_number, **query)
            tasks += page["tasks"]
            if len(tasks) >= page["total"]:
                break
        return sorted(tasks, key=lambda task: task["id"])

    def cards(self, kind):
        """The unanswered ones."""
        found = self.tasks(self.rules_id)
        return [t for t in found if t["data"]["kind"] == kind and not t["total_annotations"]]

    def annotate(self, task_id, result, **fields):
        return self.studio.post(f"api/tasks/{task_id}/annotations/", {"result": result, **fields})

    def write_rule(self, text, label):
        return self.annotate(self.cards("blank")[0]["id"], answer("Accept", text, label))

    def next_task(self, project_id=None):
        """What the label stream opens."""
        return self.studio.get(f"api/projects/{project_id or self.id}/next/")

    def takes_away(self, folder):
        """Reads the report and exports, whatever the kind. Returns the exported rows."""
        report = f"{self.backend.url}/report"
        with httpx.Client(timeout=60) as browser:
            [token] = re.findall(r'"form_token" value="(.+?)"', browser.get(f"{report}/login").text)
            login = {"form_token": token, "secret": self.backend.settings.password}
            browser.post(f"{report}/login", data=login)
            assert "Matches" in browser.get(f"{report}/{self.id}?q=the").text
            assert "a score of" in browser.get(f"{report}/{self.id}/tasks/{self.task_ids[-1]}").text
        for name in ("rows.parquet", "tasks.json"):
            done = self.command("export", "--output", folder / name)
            assert done.returncode == 0, done.stderr
        tasks = json.loads((folder / "tasks.json").read_bytes())
        copy = LiveProject(self.studio, self.backend, tasks, self.fields()["label_config"])
        imported = [(len(t["annotations"]), len(t["predictions"])) for t in copy.tasks()]
        annotation_counts = [len(task["annotations"]) for task in self.tasks()]
        rows = pq.read_table(folder / "rows.parquet").to_pylist()
        prediction_counts = [int(row["source"] != "human") for row in rows]
        assert imported == list(zip(annotation_counts, prediction_counts, strict=True))
        return rows

    def stored_labels(self, version="REGAL"):
        return [
            [label_of(item) for item in task["predictions"] if item["model_version"] == version]
            for task in self.tasks()
        ]


def label_of(prediction):
    return prediction["result"][0]["value"]["choices"][0]
