"""A running project with a subject and a body, whose encoder's weights are replaced."""

import json
import shutil

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save_file

from format_1 import FIXTURES
from harness import Backend, LiveProject
from regal_backend.processes import python_module
from regal_core import load_model
from regal_core.encoder.revisions import pin_local_revision
from support import LABELS, TEXTS, classification_config, eventually

SHOWN_FIELDS = '<View><Header value="$subject"/>'


def test_export_matches_the_server_and_new_weights_cause_retraining(
    studio, label_studio, tmp_path, monkeypatch
):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", assets_directory := str(tmp_path / "assets"))
    monkeypatch.setenv("HF_ASSETS_CACHE", assets_directory)
    encoder = shutil.copytree(FIXTURES / "tiny_encoder", tmp_path / "encoder")
    variables = {"REGAL_ENCODER": str(encoder), "REGAL_SWEEP_SECONDS": "2"}
    config = (
        classification_config(LABELS).replace("$text", "$body").replace("<View>", SHOWN_FIELDS, 1)
    )
    tasks = [{"body": text, "subject": f"Ticket {n}"} for n, text in enumerate(TEXTS[:60])]
    backend = Backend(label_studio, tmp_path, variables)
    with backend.started(python_module("regal_backend", "serve", "--port")):
        project = LiveProject(studio, backend, tasks, config).connect()
        output, model_directory = tmp_path / "rows.jsonl", tmp_path / "model"
        exported = project.command("export", "--output", output, "--save-model", model_directory)
        assert exported.returncode == 0, exported.stderr
        served_rows = [json.loads(line) for line in output.read_text().splitlines()]
        predictions = load_model(model_directory).predict(tasks)
        assert [item.score for item in predictions] == pytest.approx(
            [row["score"] for row in served_rows], abs=0.002
        )

        old_version, weights_path = project.store.latest().version, encoder / "model.safetensors"
        random = np.random.default_rng(0)
        weights = {name: random.permuted(array) for name, array in load_file(weights_path).items()}
        save_file(weights, tmp_path / "new.safetensors", {"format": "pt"})
        (tmp_path / "new.safetensors").replace(weights_path)

        eventually(lambda: project.store.latest().version != old_version)
        project.settled()
        retrained = load_model(project.store.folder_of(project.store.latest()))
        assert retrained.encoder == pin_local_revision(str(encoder))
        assert retrained.encoder != load_model(model_directory).encoder
