import httpx

from harness import LiveProject, label_of
from support import LABELS, TEXTS, choice

OPTIONS = "".join(f'<Choice value="{label}" alias="{label[0]}"/>' for label in LABELS)


def config(shown):
    return f'<View>{shown}<Choices name="queue" toName="body">{OPTIONS}</Choices></View>'


def upload(project, content, one_task_a_line):
    """What the Import dialog does with a text file."""
    path, studio = f"api/projects/{project.id}", project.studio
    url, files = (
        f"{studio.url}/{path}/import?commit_to_project=false",
        {"a.txt": ("a.txt", content)},
    )
    uploaded = httpx.post(url, headers=studio.headers(), files=files, timeout=60).json()
    chosen = {
        "file_upload_ids": uploaded["file_upload_ids"],
        "files_as_tasks_list": one_task_a_line,
    }
    studio.post(f"{path}/reimport", chosen)


def test_own_tag_names_aliases_and_a_subject_beside_a_body(studio, backend):
    shown = '<Text name="head" value="$subject"/><Text name="body" value="$message"/>'
    mail = [{"subject": text, "message": "Thanks."} for text in TEXTS[:100]]
    mail[0] = {"subject": "Parcel delivery tracking", "message": "Thanks."}
    project = LiveProject(studio, backend, mail, config(shown)).connect()
    [result] = project.next_task()["predictions"][0]["result"]
    assert (result["from_name"], result["to_name"]) == ("queue", "body")
    assert result["value"] == {"choices": ["D"]}
    project.annotate(project.task_ids[1], [choice("queue", "A", "body")])
    assert project.settled().model.annotations == 1


def test_plain_text_that_was_uploaded_before_there_was_a_config(studio, backend):
    project = LiveProject(studio, backend, [], "<View></View>")
    upload(project, "\n".join(" ".join(text.split()) for text in TEXTS[:100]), one_task_a_line=True)
    shown = '<Text name="body" value="$message"/>'
    studio.patch(f"api/projects/{project.id}/", {"label_config": config(shown)})
    assert project.connect().status().stored_predictions.current == 100
    assert label_of(project.next_task()["predictions"][0]) in "ABDP"


def test_text_by_url(studio, backend, other_model):
    shown = '<Text name="body" value="$url" valueType="url"/>'
    project = LiveProject(studio, backend, [], config(shown))
    for text in ("Where is my parcel?", "This invoice is wrong."):
        upload(project, text, one_task_a_line=False)
    project.add([{"url": f"{other_model}/private"}])
    status = project.connect().status()
    assert project.stored_labels() == [["D"], ["B"], []]
    assert "REGAL_TEXT_HOSTS" in " ".join(status.notes)


def test_a_project_can_be_connected_before_it_has_tasks(studio, backend):
    project = LiveProject(studio, backend, []).connect()
    assert project.status().model is None
    project.add([{"text": text} for text in TEXTS[:50]])
    assert project.settled().stored_predictions.current == 50
