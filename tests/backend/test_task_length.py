"""A task past the limit for spans is left out, so that rounds go on for the others."""

import pytest

from regal_backend.resources import LABEL_CONFIGS
from regal_backend.studio.label_config import parse_config
from regal_backend.studio.task_text import TextError, field_texts, task_text
from regal_core.kinds.length_limit import MAX_SPAN_CHARACTERS
from support import regal


def read_task_text(template_name, text):
    config = parse_config((LABEL_CONFIGS / f"{template_name}.xml").read_text("utf-8"))
    return task_text(field_texts({"text": text, "question": "When?"}, config, fetch=str), config)


@pytest.mark.parametrize("template_name", ["spans", "aspects", "answers"])
def test_task_past_the_span_limit_has_no_text(template_name):
    text = "a" * MAX_SPAN_CHARACTERS
    assert len(read_task_text(template_name, text)) == len(text)
    with pytest.raises(TextError, match="longer than 1,000,000 characters"):
        read_task_text(template_name, f"{text}a")


def test_span_limit_does_not_apply_to_classification():
    text = "a" * (MAX_SPAN_CHARACTERS + 1)
    assert len(read_task_text("classification", text)) == len(text)


def test_file_past_the_limit_is_refused_for_answers(tmp_path):
    (data_path := tmp_path / "long.txt").write_text("a" * (MAX_SPAN_CHARACTERS + 1))
    options = ["--task", "answers", "--question", "When?", "-o", tmp_path / "output.jsonl"]
    done = regal("label", data_path, *options)
    assert (done.returncode, "longer than 1,000,000 characters" in done.stderr) == (2, True)
