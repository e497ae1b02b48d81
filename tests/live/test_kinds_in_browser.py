"""Each kind of task in the browser. The first task has an emoji and CRLF before its span."""

import json

import pytest
import yaml
from playwright.sync_api import expect

from harness import LiveProject
from regal_backend.demo.project import template
from regal_backend.resources import LABEL_CONFIGS
from regal_backend.studio.label_config import parse_config
from support import EXAMPLES, LABELS, ROOT, SEEDS_FILE, TEXTS, choice, eventually

ODD = "👍🏽 Hi\r\n"


def example(name, count=80):
    rows = map(json.loads, (EXAMPLES / f"{name}.jsonl").read_text().splitlines()[:count])
    return [{key: row[key] for key in ("text", "question") if key in row} for row in rows]


def stock(name):
    folders = "lib/*/site-packages/label_studio/annotation_templates/natural-language-processing"
    [path] = (ROOT / ".venv-label-studio").glob(f"{folders}/{name}/config.yml")
    return yaml.safe_load(path.read_text())["config"]


@pytest.fixture
def opened(studio, backend, page):
    def connect_and_open(config, first, data, rules):
        project = LiveProject(studio, backend, [first, *data], config).connect(rules)
        page.goto(f"/projects/{project.id}/data?labeling=1")
        return project

    return connect_and_open


def regions(page):
    return page.locator(".lsf-htx-richtext .htx-highlight")


def drag_over(page, words):
    """Select them as a mouse does."""
    start, end = page.evaluate(
        """words => {
            const text = document.querySelector(".lsf-htx-richtext");
            const walker = document.createTreeWalker(text, NodeFilter.SHOW_TEXT);
            while (!walker.nextNode().data.includes(words));
            const node = walker.currentNode, at = node.data.indexOf(words);
            return [at, at + words.length].map(place => {
                const range = new Range();
                range.setStart(node, place);
                range.setEnd(node, place);
                const box = range.getBoundingClientRect();
                return [box.x, box.y + box.height / 2];
            });
        }""",
        words,
    )
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def submit(page, project):
    """The annotation's values, by control."""
    with page.expect_response(lambda reply: "/annotations" in reply.url) as reply:
        page.get_by_role("button", name="Submit").first.click()
    assert project.settled().model.annotations == 1
    found = {}
    for item in reply.value.json()["result"]:
        found.setdefault(item["from_name"], []).append(item["value"])
    return found


def places(values, text):
    return [(text[value["start"] : value["end"]], *value["labels"]) for value in values]


def test_entities_and_a_marked_span_that_becomes_a_suggestion(opened, page, tmp_path):
    text = f"{ODD}Now the butter, and hello zorbly."
    config = template("spans", ["Ingredient", "Time", "Tool"])
    data = [*example("recipes"), {"text": "Then zorbly again."}]
    project = opened(config, {"text": text}, data, EXAMPLES / "recipes.rules")
    expect(regions(page).first).to_have_text("butter")
    assert project.status().stored_predictions.current == 82

    page.keyboard.press("3")
    drag_over(page, "hello zorbly")
    marked = places(submit(page, project)["spans"], text)
    assert {("butter", "Ingredient"), ("hello zorbly", "Tool")} <= set(marked)
    project.add([{"text": "Fetch the hello zorbly."}])
    project.settled()
    assert '"hello zorbly" → Tool' in [
        card["data"]["title"] for card in project.cards("suggestion")
    ]
    spans = project.takes_away(tmp_path)[0]["spans"]
    assert {(text[span["start"] : span["end"]], span["label"]) for span in spans} == set(marked)


def test_aspects_with_a_choice_for_each_span(opened, page):
    text = f"{ODD}The breakfast was awful."
    config = (LABEL_CONFIGS / "aspects.xml").read_text()
    project = opened(config, {"text": text}, example("hotels"), EXAMPLES / "hotels.rules")
    regions(page).filter(has_text="breakfast").click()
    expect(page.locator("input[name='negative']")).to_be_checked()
    found = submit(page, project)
    assert ("breakfast", "Aspect") in places(found["spans"], text)
    assert found["sentiment"][-1]["choices"] == ["negative"]


def test_answers_in_label_studios_own_template(opened, page, tmp_path):
    first = {"text": f"{ODD}The pool reopens on 4 March 2026.", "question": "When does it reopen?"}
    project = opened(
        stock("question-answering"), first, example("notices", 20), EXAMPLES / "notices.rules"
    )
    expect(regions(page)).to_have_text("4 March 2026")
    assert places(submit(page, project)["answer"], first["text"]) == [("4 March 2026", "Answer")]
    assert project.takes_away(tmp_path)[0]["question"] == first["question"]


def test_several_labels_with_evidence_and_a_rule_by_point_and_click(opened, page):
    text = f"{ODD}It crashes, the price is silly, and it is a battery hog."
    config = template("multilabel", ["Speed", "Crash", "Design", "Login", "Price"])
    project = opened(config, {"text": text}, example("feedback"), EXAMPLES / "feedback.rules")
    expect(regions(page)).to_have_text(["crashes", "price"])
    for label in ("Crash", "Price"):
        expect(page.locator(f"input[name='{label}']")).to_be_checked()

    page.keyboard.press("6")
    drag_over(page, "battery hog")
    assert len(submit(page, project)["regal_rule"]) == 3
    assert project.status().model.rules == 16
    assert '"battery hog" => Speed' in project.command("rules list").stdout


def test_a_taxonomy_beside_other_controls_and_annotators_who_disagree(
    opened, page, studio, tmp_path
):
    options = "".join(f'<Choice value="{label}"/>' for label in LABELS)
    config = f"""<View><Header value="$subject"/><Text name="text" value="$text"/>
        <Choices name="label" toName="text">{options}</Choices>
        <Taxonomy name="tone" toName="text"><Choice value="Upset"><Choice value="Angry"/>
            <Choice value="Sad"/></Choice></Taxonomy>
        <Labels name="things" toName="text"><Label value="Thing"/></Labels></View>"""
    rules = tmp_path / "all.rules"
    rules.write_text(f"{SEEDS_FILE.read_text()}\nalways: furious => Angry\nalways: parcel => Thing")
    first = {"subject": "Where is it", "text": f"{ODD}My parcel is late, I am furious."}
    project = opened(config, first, [{"subject": "Hi", "text": t} for t in TEXTS[:80]], rules)
    expect(regions(page).first).to_have_text("parcel")
    found = submit(page, project)
    assert found["label"] == [{"choices": ["Delivery"]}]
    assert ["Upset", "Angry"] in found["tone"][0]["taxonomy"]

    other = studio.post("api/users/", {"email": "second@example.com", "username": "second"})
    project.annotate(project.task_ids[0], [choice("label", "Billing")], completed_by=other["id"])
    eventually(lambda: "second@example.com" in " ".join(project.settled().notes))

    assert set(project.takes_away(tmp_path)[5]["results"]) == {"label", "tone", "things"}
    assert "Choose with --control" in project.command("export", "-o", tmp_path / "a.conll").stderr
    project.command("export", "-o", tmp_path / "a.conll", "--control", "things")
    assert "parcel\tB-Thing" in (tmp_path / "a.conll").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("content-moderation", "multilabel"),
        ("named-entity-recognition", "spans"),
        ("relation-extraction", "spans"),
        ("taxonomy", "multilabel"),
        ("text-classification", "classification"),
    ],
)
def test_label_studios_other_templates_are_understood(name, kind, label_studio_command):
    assert [control.kind for control in parse_config(stock(name)).controls] == [kind]
