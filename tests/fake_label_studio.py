"""An in-memory Label Studio with the endpoints that a rules project uses."""

import json
import re
from copy import copy, deepcopy
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import count

import httpx

from regal_backend.studio.client import Studio, StudioError

USERS = [{"id": 1, "email": "demo@example.com"}, {"id": 2, "email": "reviewer@example.com"}]


class Database:
    def __init__(self):
        self.projects, self.tasks = {}, {}
        self.annotation_ids, self.prediction_ids = count(1), count(1)
        self.time = datetime(2027, 1, 1, tzinfo=UTC)
        self.write_count = 0
        self.hidden_task_ids = set()
        """Tasks that are counted in `total`, and missing from every page."""


class FakeStudio(Studio):
    """Like Label Studio, it reuses the id of the newest task or project after its deletion."""

    def __init__(self):
        self.url, self.database, self.user_id = "http://label-studio.invalid", Database(), 1

    def log_in_as(self, user_id):
        other = copy(self)
        other.user_id = user_id
        return other

    def get_time(self):
        return self.database.time

    def request(self, method, path, *, params=None, body=None, **_):
        self.database.time += timedelta(milliseconds=400)
        self.database.write_count += method != "GET"
        ids = map(int, re.findall(r"\d+", path))
        name = "_".join([method.lower(), *re.findall(r"[a-z]+", path.removeprefix("api/"))])
        try:
            reply = getattr(self, f"_{name}")(*ids, **(params or {}), **_wrap_body(body))
        except KeyError:
            raise StudioError(f"404 for {method} {path}", 404) from None
        headers = {"date": format_datetime(self.database.time)}
        return httpx.Response(200, json=reply or {}, headers=headers)

    @property
    def _now(self):
        return self.database.time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def _get_users(self):
        return USERS

    def _post_dm_views(self, body):
        return body

    def _get_projects(self, project_id=None, ids=None, **_):
        if project_id:
            return {"task_number": len(self._list_tasks(project_id))}
        projects = self.database.projects.values()
        return {"results": [item for item in projects if ids in (None, item["id"])], "next": None}

    def _post_projects(self, body):
        self.database.time += timedelta(seconds=1)
        project_id = max(self.database.projects, default=0) + 1
        fields = {"description": "", "id": project_id, "created_at": self._now} | body
        return self.database.projects.setdefault(project_id, fields)

    def _delete_projects(self, project_id):
        self._delete_projects_tasks(project_id)
        del self.database.projects[project_id]

    def _delete_projects_tasks(self, project_id):
        for task in self._list_tasks(project_id):
            self._delete_tasks(task["id"])

    def _post_projects_import(self, project_id, body, **_):
        task_ids = []
        for item in body:
            task_id = max(self.database.tasks, default=0) + 1
            task_ids.append(task_id)
            self.database.tasks[task_id] = {
                "id": task_id,
                "project": project_id,
                "data": item["data"],
                "meta": item.get("meta", {}),
                "created_at": self._now,
                "updated_at": self._now,
                "annotations": [],
                "predictions": [
                    prediction | {"id": next(self.database.prediction_ids)}
                    for prediction in item.get("predictions", [])
                ],
            }
            for annotation in item.get("annotations", []):
                self._post_tasks_annotations(task_id, annotation | {"updated_by": None})
        return {"task_ids": task_ids, "prediction_count": 1, "annotation_count": 1}

    def _get_tasks(self, project, page_size, query="{}", **_):
        query, tasks = json.loads(query), self._list_tasks(project)
        for item in query.get("filters", {}).get("items", []):
            field = item["filter"].removeprefix("filter:tasks:")
            tasks = [task for task in tasks if task[field] > item["value"]]
        if selection := query.get("selectedItems"):
            tasks = [task for task in tasks if task["id"] in selection["included"]]
        page = [task for task in tasks if task["id"] not in self.database.hidden_task_ids]
        return {"tasks": page[:page_size], "total": len(tasks), "total_predictions": 0}

    def _patch_tasks(self, task_id, body):
        self.database.tasks[task_id].update(body, updated_at=self._now)

    def _delete_tasks(self, task_id):
        del self.database.tasks[task_id]

    def _post_tasks_annotations(self, task_id, body):
        defaults = {"was_cancelled": False, "completed_by": self.user_id}
        dates = {"created_at": self._now, "updated_at": self._now, "updated_by": self.user_id}
        annotation = defaults | dates | body | {"id": next(self.database.annotation_ids)}
        self.database.tasks[task_id]["annotations"].append(annotation)
        self._patch_tasks(task_id, {})
        return annotation

    def _patch_annotations(self, annotation_id, body):
        task, annotation = self._find_item("annotations", annotation_id)
        annotation.update(body, updated_at=self._now, updated_by=self.user_id)
        self._patch_tasks(task["id"], {})

    def _delete_annotations(self, annotation_id):
        task, annotation = self._find_item("annotations", annotation_id)
        task["annotations"].remove(annotation)
        self._patch_tasks(task["id"], {})

    def _patch_predictions(self, prediction_id, body):
        task, prediction = self._find_item("predictions", prediction_id)
        prediction.update(body)
        self._patch_tasks(task["id"], {})

    def _post_dm_actions(self, body, **params):
        assert params["id"] == "predictions_to_annotations"
        for task_id in body["selectedItems"]["included"]:
            for prediction in self.database.tasks[task_id]["predictions"]:
                copied = {"result": prediction["result"], "parent_prediction": prediction["id"]}
                self._post_tasks_annotations(task_id, copied | {"updated_by": None})

    def _list_tasks(self, project_id):
        tasks = sorted(self.database.tasks.values(), key=lambda task: task["id"])
        return [task for task in tasks if task["project"] == project_id]

    def _find_item(self, field, item_id):
        tasks = self.database.tasks.values()
        return {item["id"]: (task, item) for task in tasks for item in task[field]}[item_id]


def _wrap_body(body):
    return {} if body is None else {"body": deepcopy(body)}
