import json

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect

from harness import LiveProject, label_of
from regal_backend.audit import lot
from regal_backend.settings import Settings
from regal_backend.studio.client import Studio
from regal_core import load_model
from support import LABELS, TEXTS, TOPICS, choice

SHARE = 0.4
MARKUP = '=SUM(1,2) <img src=x onerror="document.title=1"> my refund has not come'


def ordered_project(studio, backend, tasks):
    project = LiveProject(studio, backend, tasks)
    project.paste_url(extra_params={"audit_share": SHARE, "order_tasks": True})
    project.settled()
    return project.connect()


@pytest.fixture(scope="module")
def assessed(studio, backend):
    """Sixty annotations were imported with it, of which the first is wrong."""
    tasks = [
        {"data": {"text": text}} for text in [*TEXTS[:300], "Is the invoice in the parcel?", MARKUP]
    ]
    tasks[0]["data"]["text"] = "My parcel has not been delivered, and the tracking shows nothing."
    for task, topic in zip(tasks, ["Billing", *TOPICS[1:60]], strict=False):
        task["annotations"] = [{"result": [choice("label", topic)]}]
    return ordered_project(studio, backend, tasks)


def colleague(label_studio, studio, name):
    """Signs up through the organization's invitation, as people do."""
    address = studio.get("api/invite")["invite_url"]
    with httpx.Client(base_url=label_studio.url, follow_redirects=True) as browser:
        browser.get(address)
        login = {"email": f"{name}@example.com", "password": "a long password"}
        form = login | {"how_find_us": "x", "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        browser.post(address, data=form)
        token = browser.get("/api/current-user/token").json()["token"]
    return Studio(Settings(LABEL_STUDIO_URL=label_studio.url, LABEL_STUDIO_API_KEY=token))


def test_three_annotators_get_the_first_three_in_line_and_audits_open_empty(
    assessed, studio, label_studio
):
    stored = {
        task["id"]: item
        for task in assessed.tasks()
        for item in task["predictions"]
        if item["model_version"] == "Mine" and not task["total_annotations"]
    }
    line = sorted(stored, key=lambda task_id: stored[task_id]["score"])
    people = [studio, *(colleague(label_studio, studio, name) for name in ("ann", "bo"))]
    opened = [person.get(f"api/projects/{assessed.id}/next/") for person in people]
    assert [task["id"] for task in opened] == line[:3]
    assert [lot(task["id"]) < SHARE for task in opened] == [False, True, False]
    assert [len(task["predictions"]) for task in opened] == [1, 0, 1]
    assert 0.25 < opened[0]["predictions"][0]["score"] < stored[line[len(line) // 2]]["score"]
    assert all(label_of(item) in LABELS for item in stored.values())

    [prefill], audited = opened[0]["predictions"], opened[1]["id"]
    confirmed = [item | {"origin": "prediction"} for item in prefill["result"]]
    assessed.annotate(opened[0]["id"], confirmed, parent_prediction=prefill["id"])
    topic = TOPICS[assessed.task_ids.index(audited)]
    assessed.annotate(audited, [choice("label", topic)])
    assessed.settled()
    said = assessed.command("status").stdout
    assert "from 61 annotations made without a prefill. 1 of 1 prefills (100%)" in said


def test_figures_reach_the_command_the_rules_project_and_the_tabs(assessed, studio, page):
    found = json.loads(assessed.command("assess", "--json").stdout)
    low, high = found["interval"]
    assert 0.6 < low < found["accuracy"] < high <= 1
    assert found["suspects"][0]["id"] == assessed.task_ids[0]
    assert (
        f"data?task={assessed.task_ids[0]}  annotated Billing" in assessed.command("assess").stdout
    )

    assessed.settled()
    seeds = [t for t in assessed.tasks(assessed.rules_id) if t["data"]["kind"] == "imported"]
    assert len(seeds) == 12
    assert all("Covers" in task["data"]["figures"] for task in seeds)
    tabs = {tab["data"]["title"]: tab for tab in studio.get("api/dm/views/", project=assessed.id)}
    assert list(tabs) == ["Default", "REGAL: suspects", "REGAL: conflicts"]
    listed = studio.get("api/tasks/", view=tabs["REGAL: conflicts"]["id"])["tasks"]
    assert sorted(task["id"] for task in listed) == sorted(found["conflicts"])

    page.goto(f"/projects/{assessed.id}/data")
    page.get_by_text("REGAL: suspects").click()
    expect(page.get_by_text(TEXTS[1][:30])).to_be_hidden()
    expect(page.get_by_text("My parcel has not been delivered")).to_be_visible()
    page.goto(f"/projects/{assessed.rules_id}/data?task={seeds[0]['id']}")
    expect(page.locator(".lsf-htx-richtext", has_text="Covers")).to_be_visible()


def test_exports_load_elsewhere_and_a_saved_model_predicts_as_the_server(
    assessed, studio, backend, tmp_path
):
    done = assessed.command("export", "-o", tmp_path / "a.csv", "--save-model", tmp_path / "model")
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "a.csv")
    assert table.task_id.tolist() == assessed.task_ids
    assert set(table.source) == {"human", "rules", "model"}
    assert table.text.iloc[-1] == f"'{MARKUP}"
    chances = table[[f"probability_{label}" for label in LABELS]]
    assert chances.max(axis=1).tolist() == pytest.approx(table.score.tolist(), abs=2e-4)
    assert table.score.min() > 0.25

    texts = [*TEXTS[100:120], "The van never came."]
    asked = {"project": assessed.project.uid, "tasks": [{"data": {"text": t}} for t in texts]}
    reply = httpx.post(f"{backend.url}/predict", json=asked, auth=("regal", "open sesame")).json()
    saved = load_model(tmp_path / "model").predict(texts)
    assert [(label_of(item), item["score"]) for item in reply["results"]] == [p[:2] for p in saved]

    assessed.command("export", "-o", tmp_path / "a.json", "--min-score", "0.9")
    copy = LiveProject(studio, backend, json.loads((tmp_path / "a.json").read_bytes()))
    given = [(task["annotations"] or task["predictions"] or [None])[0] for task in copy.tasks()]
    wanted = table.label.where(table.score >= 0.9, "")
    assert [label_of(item) if item else "" for item in given] == wanted.tolist()


def test_the_report_needs_a_login_searches_live_and_makes_a_rule(
    assessed, backend, page, personal_token
):
    page.route(f"{backend.url}/**", lambda route: route.continue_())
    page.goto(f"/projects/{assessed.rules_id}/data?labeling=1")
    address = page.get_by_role("link", name="Open the report").get_attribute("href")
    asked = []
    page.goto(address)
    page.on("request", lambda request: asked.append(request.url))
    for secret in ("wrong", personal_token):
        page.get_by_label("Your Label Studio token").fill(secret)
        page.keyboard.press("Enter")
        page.wait_for_load_state()
    expect(page.get_by_role("heading", name="Accuracy")).to_be_visible()
    expect(page.locator("#confusion td.right")).to_have_count(len(LABELS))

    page.get_by_role("link", name="Rule", exact=True).press("Enter")
    expect(page.locator("#rules th[aria-sort=ascending]")).to_have_text("Rule")
    rules = page.locator("#rules td code").all_inner_texts()
    assert rules == sorted(rules)

    page.keyboard.press("/")
    page.keyboard.type("onerror")
    expect(page.locator(".hits li span").first).to_have_text(MARKUP)
    page.get_by_role("textbox", name="Query").fill("courier OR driver")
    expect(page.locator(".hits mark").first).not_to_have_text("onerror")
    page.get_by_label("The rule's label").select_option("Delivery")
    page.get_by_role("button", name="Make this a rule").press("Enter")
    expect(page.get_by_text("Added courier OR driver => Delivery")).to_be_visible()
    assert assessed.settled().model.rules == 13

    page.locator("#suspects td a").first.click()
    expect(page.get_by_text("Annotated as: Billing")).to_be_visible()
    expect(page.locator(".document mark").first).to_be_visible()
    assert all(url.startswith(backend.url) for url in asked)


def test_a_harmful_rule_is_named_and_the_model_before_it_can_be_served(assessed, studio, tmp_path):
    good = assessed.settled().model.version
    assert assessed.command("models pin", good).returncode == 0
    assessed.command("export", "-o", tmp_path / "before.jsonl")

    assessed.command("rules add", "always: my OR the => Product")
    status = assessed.settled()
    assert f"Worse than {good}" in status.regression
    assert "Verdicts since: always: my OR the => Product." in status.regression

    assessed.command("models serve", good)
    assert assessed.settled().model.version == good != status.model.version
    assert studio.get("api/ml/", project=assessed.id)[0]["model_version"] == good
    assessed.command("export", "-o", tmp_path / "after.jsonl", "--model", good)
    assert (tmp_path / "after.jsonl").read_bytes() == (tmp_path / "before.jsonl").read_bytes()

    assessed.command("rules add", "reject: my OR the => Product")
    assessed.command("models serve", "latest")
    status = assessed.settled()
    assert (status.regression, status.model.rejected_rules) == (None, 1)


def test_unfamiliar_tasks_are_pointed_out_and_disconnecting_removes_our_tabs(assessed, studio):
    birds = ["heron", "kestrel", "wren", "osprey", "swift", "plover", "raven", "teal"]
    doings = ["nests on cliffs", "migrates in autumn", "hunts at dusk", "moults in spring"]
    assessed.add([{"text": f"The {bird} {doings[n % 4]}."} for n, bird in enumerate(birds)])
    assert "new tasks that resemble nothing seen before" in assessed.settled().advice

    assessed.command("disconnect")
    assert [t["data"]["title"] for t in studio.get("api/dm/views/", project=assessed.id)] == [
        "Default"
    ]
    assert assessed.fields()["sampling"] == "Sequential sampling"
