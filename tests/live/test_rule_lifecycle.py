import re
from datetime import UTC, datetime

import httpx
import pytest

from harness import LiveProject
from regal_backend.demo.local_studio import USER
from regal_backend.demo.project import template
from regal_backend.jobs.orphan_scan import ORPHAN_SCAN_ID
from regal_backend.jobs.queue import Channel, Jobs, connect_redis
from regal_backend.settings import Settings
from regal_backend.studio.client import Studio
from rules_driver import RulesDriver
from rules_state_machine import RulesStateMachine
from support import LABELS, TEXTS, answer, choice, eventually, highlight

REVIEWER = "reviewer@example.com"


@pytest.fixture
def reviewer_studio(studio, label_studio):
    """The client of a second user, who signs up through the organization's invitation."""
    path = f"/user/signup/?token={studio.get('api/invite')['token']}"
    with httpx.Client(base_url=label_studio.url, timeout=60, trust_env=False) as browser:
        csrf_token = re.findall(r'"csrfmiddlewaretoken" value="(.+?)"', browser.get(path).text)[0]
        form = {"email": REVIEWER, "password": "test-password", "csrfmiddlewaretoken": csrf_token}
        browser.post(path, data=form | {"how_find_us": "Other"})
        token = browser.get("/api/current-user/token").json()["token"]
    return Studio(Settings(LABEL_STUDIO_URL=label_studio.url, LABEL_STUDIO_API_KEY=token))


def test_a_sequence_of_actions_leaves_the_rules_last_chosen(studio, reviewer_studio, tmp_path):
    studios = {USER: studio, REVIEWER: reviewer_studio}
    driver = RulesDriver(studio, tmp_path)
    machine = RulesStateMachine(driver, studios, lambda: datetime.now(UTC), seed=19)
    machine.run(step_count=20)


def test_withdrawn_rules_stay_withdrawn_and_outlive_their_project(studio, backend, tmp_path):
    def list_cards():
        return project.tasks(rules_id)

    seeds_path = tmp_path / "seeds.rules"
    seeds_path.write_text("invoice => Billing\nparcel => Delivery\n/(.|..)+\\d{9}/ => Billing\n")
    data = [{"text": text} for text in ["My voucher has expired.", *TEXTS[:40]]]
    project = LiveProject(studio, backend, data, template("classification", LABELS))
    marked = [choice("label", "Billing"), highlight("regal_rule", 3, 10, "Billing")]
    project.annotate(project.task_ids[0], marked)
    project.connect(seeds_path)
    rules_id = project.rules_id

    imported = {t["data"]["rule"]: t for t in list_cards() if t["data"]["kind"] == "imported"}
    studio.delete(f"api/tasks/{imported.pop('parcel')['id']}/")
    del imported["invoice"]
    for card in imported.values():
        studio.delete(f"api/annotations/{card['annotations'][0]['id']}/")
    project.annotate(project.cards("blank")[0]["id"], answer("Accept", "the", "Product"))
    project.connect(seeds_path)
    expected = ["invoice => Billing", "the => Product"]
    assert re.findall(r"  (\S+ => \w+)", project.command("rules list").stdout) == expected
    assert project.settled().model.rules == 2
    assert len(imported) == 2
    assert project.cards("imported") == []

    assert any("<mark>" in card["data"]["examples"] for card in list_cards())
    studio.delete(f"api/projects/{project.id}/")
    # In place of the sweep, which this backend runs once an hour.
    rounds = Jobs(connect_redis(backend.settings, timeout=5), Channel.ROUND)
    rounds.request(ORPHAN_SCAN_ID)
    eventually(lambda: not any("<mark>" in card["data"]["examples"] for card in list_cards()))
    assert "Accept: invoice → Billing" in [card["data"]["decision"] for card in list_cards()]
    rounds.request(project.id)
    eventually(lambda: not project.store.folder.exists())
