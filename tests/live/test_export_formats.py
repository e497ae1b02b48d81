"""Every format in which Label Studio exports a project reads as the same annotations."""

import csv
import io

import httpx
import openpyxl
import pytest

from regal_core.inputs import read_inputs

TEXTS = [
    "The soup was cold, and the bread was stale.",
    'A "quiet" room 👍🏽\r\nwith a hard bed; never again',
    "Nothing to report from this stay.",
    "The pool was open late every evening.",
]
FORMATS = {"JSON": "a.json", "JSON_MIN": "min.json", "CSV": "a.csv", "TSV": "a.tsv"}
NOTES = '<TextArea name="note" toName="text"/><Rating name="stars" toName="text"/>'
EVIDENCE = '<Labels name="regal_rule" toName="text"><Label value="Food"/></Labels>'
CHOICES = '<Choice value="Food"/><Choice value="Room"/><Choice value="Staff, other"/>'
TOPIC = f'<Choices name="topic" toName="text">{CHOICES}</Choices>'
TREE = '<Choice value="Room"><Choice value="Bed"/></Choice><Choice value="Food"/>'
LABELS = '<Labels name="marks" toName="text"><Label value="Food"/><Label value="Room"/></Labels>'


def build_item(control, tag, region_id=None, **value):
    item = {"from_name": control, "to_name": "text", "type": tag, "value": value}
    return item | {"origin": "manual"} | ({"id": region_id} if region_id else {})


def build_choices(*names, control="topic"):
    return build_item(control, "choices", choices=list(names))


def build_region(row, quote, label, control="marks", key="labels"):
    span = get_span(row, quote)
    return build_item(control, key, f"r{span['start']}", **span, text=quote, **{key: [label]})


def get_span(row, quote, label=None):
    start = TEXTS[row].index(quote)
    return {"start": start, "end": start + len(quote)} | ({"label": label} if label else {})


def build_mood(row, quote, choice):
    return build_region(row, quote, choice, "mood", "choices")


NOTE = build_item("note", "textarea", text=["Please ask the guest about this before Friday."])
STARS = build_item("stars", "rating", rating=4)
SPANS = [
    [build_region(0, "soup", "Food"), build_region(0, "bread", "Food")],
    [build_region(1, "hard bed", "Room")],
    [],
]
RELATION = {"type": "relation", "from_id": "r4", "to_id": "r27", "direction": "right"}
EXPECTED_SPANS = {
    0: [get_span(0, "soup", "Food"), get_span(0, "bread", "Food")],
    1: [get_span(1, "hard bed", "Room")],
    2: [],
}
# The controls, the results by row, and for each kind and --label-column the expected annotations.
PROJECTS = {
    "classification": (
        TOPIC + NOTES + EVIDENCE,
        [
            [build_choices("Food"), NOTE, build_region(0, "soup", "Food", "regal_rule")],
            [build_choices("Room"), STARS],
        ],
        {("classification", None): {0: "Food", 1: "Room"}},
    ),
    "multilabel": (
        TOPIC.replace(" toName", ' choice="multiple" toName'),
        [[build_choices("Food", "Room")], [build_choices("Staff, other")], []],
        {("multilabel", None): {0: ["Food", "Room"], 1: ["Staff, other"], 2: []}},
    ),
    "taxonomy": (
        f'<Taxonomy name="tree" toName="text">{TREE}</Taxonomy>',
        [
            [build_item("tree", "taxonomy", taxonomy=[["Food"]])],
            [build_item("tree", "taxonomy", taxonomy=[["Room", "Bed"], ["Food"]])],
        ],
        {("multilabel", None): {0: ["Food"], 1: ["Room > Bed", "Food"]}},
    ),
    "nested choices": (
        f'<Choices name="topic" toName="text" allowNested="true">{TREE}</Choices>',
        [[build_choices(["Food"])], [build_choices(["Room", "Bed"])]],
        {("classification", None): {0: "Food", 1: "Room > Bed"}},
    ),
    "spans and answers": (
        LABELS + EVIDENCE + NOTES,
        [
            [*SPANS[0], RELATION, NOTE],
            [*SPANS[1], build_region(1, "room", "Food", "regal_rule")],
            [],
        ],
        {
            ("spans", None): EXPECTED_SPANS,
            ("answers", None): {
                0: [get_span(0, "soup"), get_span(0, "bread")],
                1: [get_span(1, "hard bed")],
                2: [],
            },
        },
    ),
    "aspects": (
        LABELS + '<Choices name="mood" toName="text" perRegion="true">'
        '<Choice value="good"/><Choice value="bad"/></Choices>',
        [
            [
                SPANS[0][0],
                build_mood(0, "soup", "bad"),
                SPANS[0][1],
                build_mood(0, "bread", "good"),
            ],
            [*SPANS[1], build_mood(1, "hard bed", "bad")],
        ],
        {
            ("spans", None): {
                0: [get_span(0, "soup", "Food > bad"), get_span(0, "bread", "Food > good")],
                1: [get_span(1, "hard bed", "Room > bad")],
            }
        },
    ),
    "several controls": (
        TOPIC + LABELS + '<Choices name="origin" toName="text"><Choice value="Mail"/></Choices>',
        [
            [build_choices("Food"), *SPANS[0], build_choices("Mail", control="origin")],
            [build_choices("Room"), *SPANS[1]],
            [build_choices("Room")],
        ],
        {
            ("spans", None): EXPECTED_SPANS,
            ("classification", "topic"): {0: "Food", 1: "Room", 2: "Room"},
            ("classification", "origin"): {0: "Mail"},
        },
    ),
}


def create_project(studio, controls):
    config = f'<View><Text name="text" value="$text"/>{controls}</View>'
    project_id = studio.post("api/projects/", {"title": "Formats", "label_config": config})["id"]
    tasks = [{"text": text, "channel": "web"} for text in TEXTS]
    path, query = f"api/projects/{project_id}/import", {"return_task_ids": True}
    return project_id, studio.request("POST", path, body=tasks, params=query).json()["task_ids"]


def annotate_task(studio, task_id, result):
    studio.post(f"api/tasks/{task_id}/annotations/", {"result": result, "lead_time": 2.5})


def export_project(label_studio, project_id, directory):
    """Return the path of each export, and of the CSV export saved as a workbook."""
    url = f"{label_studio.url}/api/projects/{project_id}/export"
    headers = {"Authorization": f"Token {label_studio.token}"}
    for export_type, name in FORMATS.items():
        query = {"exportType": export_type, "download_all_tasks": True}
        response = httpx.get(url, params=query, headers=headers, timeout=60, trust_env=False)
        (directory / name).write_bytes(response.raise_for_status().content)
    workbook = openpyxl.Workbook()
    text = (directory / "a.csv").read_bytes().decode().replace("\r\nwith", "\nwith")
    for row in csv.reader(io.StringIO(text, newline=""), quoting=csv.QUOTE_NONNUMERIC):
        workbook.active.append(row)
    workbook.save(directory / "a.xlsx")
    return [directory / name for name in (*FORMATS.values(), "a.xlsx")]


def quote_spans(annotations, texts):
    """Replace offsets by their text, which is the same whichever line ending a file has."""

    def quote_span(span, text):
        return text[span["start"] : span["end"]], span.get("label")

    return {
        row: [quote_span(item, texts[row]) if isinstance(item, dict) else item for item in result]
        if isinstance(result, list)
        else result
        for row, result in annotations.items()
    }


@pytest.mark.parametrize("name", PROJECTS)
def test_every_format_gives_the_same_annotations(label_studio, studio, tmp_path, name):
    controls, results, expected_annotations = PROJECTS[name]
    project_id, task_ids = create_project(studio, controls)
    annotate_task(studio, task_ids[0], [])
    for task_id, result in zip(task_ids, results, strict=False):
        annotate_task(studio, task_id, result)
    rules = tmp_path / "a.rules"
    rules.write_text("cold => bad" if name == "aspects" else "soup => Food")

    for path in export_project(label_studio, project_id, tmp_path):
        for (kind, column), expected in expected_annotations.items():
            inputs = read_inputs(path, [rules], kind=kind, label_column=column)
            texts, annotations = inputs.corpus.texts, inputs.supervision.annotations
            assert [text.split() for text in texts] == [text.split() for text in TEXTS], path.name
            assert quote_spans(annotations, texts) == quote_spans(expected, TEXTS), path.name


def test_a_bulk_conversion_does_not_override_a_human_answer(label_studio, studio, tmp_path):
    project_id, task_ids = create_project(studio, TOPIC)
    result = [{key: value for key, value in build_choices("Room").items() if key != "origin"}]
    predictions = [{"task": task, "result": result, "model_version": "m"} for task in task_ids]
    studio.post(f"api/projects/{project_id}/import/predictions", predictions)
    for task_id in task_ids[1:3]:
        annotate_task(studio, task_id, [build_choices("Food")])
    query = {"id": "predictions_to_annotations", "project": project_id}
    body = {"selectedItems": {"all": True, "excluded": []}, "model_version": "m"}
    studio.request("POST", "api/dm/actions", params=query, body=body)

    for path in export_project(label_studio, project_id, tmp_path):
        inputs = read_inputs(path)
        assert inputs.supervision.annotations == {1: "Food", 2: "Food"}, path.name
        assert "2 used, 4 converted from predictions in bulk" in inputs.remarks[0]
