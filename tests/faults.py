"""What the fault tests break things with, and what they check afterwards."""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress

import httpx
import psutil
from flask import Flask, request
from werkzeug.serving import make_server

from harness import LiveProject, label_of
from regal_backend.review.cards import blank_card
from regal_core.errors import RegalError
from support import LABELS, TEXTS, TOPICS, answer, choice, eventually


class Gateway:
    """Stands between the backend and Label Studio, and fails as it is told to."""

    def __init__(self, target):
        self.trouble, self.request_paths = None, []
        app = Flask("gateway")

        @app.route("/<path:path>", methods=["GET", "POST", "PATCH", "DELETE"])
        def forward(path):
            self.request_paths.append(request.full_path)
            trouble = self.trouble() if callable(self.trouble) else self.trouble
            if isinstance(trouble, int):
                return {"detail": "trouble"}, trouble, {"Retry-After": "0"}
            time.sleep(trouble or 0)
            headers = {k: v for k, v in request.headers if k in ("Authorization", "Content-Type")}
            address = f"{target}{request.full_path}"
            sent = {"headers": headers, "content": request.get_data(), "timeout": 60}
            reply = httpx.request(request.method, address, **sent)
            return reply.content, reply.status_code, {"Content-Type": "application/json"}

        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        self._app, self.port = app, 0
        self.open()

    def open(self):
        self._server = make_server("127.0.0.1", self.port, self._app, threaded=True)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Survivor(LiveProject):
    rules, annotated = 12, 0

    def work(self):
        """One annotation and one verdict."""
        self.annotate(self.task_ids[self.annotated], [choice("label", TOPICS[self.annotated])])
        self.annotated += 1
        rule = f"{self.annotated}th AND reminder"
        # A task of its own, since blank ones run out while the backend is down.
        path, asked = f"api/projects/{self.rules_id}/import", {"return_task_ids": True}
        body = [blank_card(LABELS)]
        [card] = self.studio.request("POST", path, body=body, params=asked).json()["task_ids"]
        self.annotate(card, answer("Accept", rule, "Billing"))
        self.rules += 1

    def served(self):
        """The label that the backend gives the last task."""
        task = {"id": self.task_ids[-1], "data": {"text": TEXTS[len(self.task_ids) - 1]}}
        asked = {"project": self.project.uid, "tasks": [task]}
        [found] = httpx.post(f"{self.backend.url}/predict", json=asked, timeout=60).json()[
            "results"
        ]
        return found and label_of(found)

    def recovers(self, note=""):
        def is_current():
            with suppress(RegalError):
                status = self.status()
                counts = status.model and (status.model.rules, status.model.annotations)
                is_quiet = status.doing == "idle" and not status.error
                return is_quiet and counts == (self.rules, self.annotated) and status

        assert note in " ".join(eventually(is_current).notes)
        cards = [task["data"] for task in self.tasks(self.rules_id)]
        asked = Counter((d["kind"], d["rule"], d.get("label")) for d in cards if d["rule"])
        assert max(asked.values()) == 1
        assert sum(task["total_annotations"] for task in self.tasks()) == self.annotated
        assert {len(labels) for labels in self.stored_labels()[self.annotated :]} == {1}
        assert self.served() in LABELS

    def processes(self, *ending):
        """Ours, by how their command ends."""
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                command = process.cmdline()
                is_ours = process.environ().get("MODEL_DIR") == self.backend.variables["MODEL_DIR"]
                if is_ours and "-I" not in command and " ".join(ending) in " ".join(command):
                    found.append(process)
        return found

    def set_options(self, **options):
        [model] = self.studio.get("api/ml/", project=self.id)
        fields = {"project": self.id, "url": model["url"], "extra_params": options}
        path = f"api/ml/{model['id']}"

        def save_options():
            # Label Studio saves the whole row whenever a round reads it, which can undo a change.
            self.studio.patch(path, fields)
            self.command("train")
            return self.studio.get(path)["extra_params"] == options

        eventually(save_options)
