"""The names that the first release documented, and those that running deployments depend on."""

import ast
import dataclasses
import importlib.metadata
import inspect
import pkgutil
import re

import fakeredis
import numpy as np
import pytest
import typer

from format_1 import load_json_lines
from regal_backend.cli.main import app
from regal_backend.jobs.queue import Channel, Jobs
from regal_backend.server.app import create_app
from regal_backend.settings import ProjectOptions, Settings
from regal_core.documents import Documents
from regal_core.inputs import read_inputs
from regal_core.round import run_round
from support import EXAMPLES, ROOT, SEEDS_FILE, TICKETS_FILE, regal

COLUMNS = "--text-column --label-column"
QUESTIONS = "--question --question-column"
DATA_OPTIONS = f"--rules --task --labels {COLUMNS} {QUESTIONS}"
OPTIONS_BY_COMMAND = {
    "demo": DATA_OPTIONS,
    "serve": "--host --port -p --worker --no-worker",
    "worker": "",
    "connect": "--project --rules --dry-run",
    "disconnect": "--project --dry-run",
    "train": "--project --wait --no-wait",
    "status": "--project --json",
    "doctor": "--project",
    "assess": f"--project --json {DATA_OPTIONS}",
    "export": "--project --output -o --min-score --model --control --save-model",
    "label": f"--output -o --rules-only --attributes --save-model --min-score {DATA_OPTIONS}",
    "suggest": f"-n --count --json {DATA_OPTIONS}",
    "predict": f"--output -o --min-score --text-column {QUESTIONS}",
    "explain": "--question",
    "search": f"--rules --model -n --count --json {COLUMNS}",
    "simulate": "--decisions --annotations --batch --interleave --careless --hold-out --seed "
    f"--rules --task --terms --one-label --json {COLUMNS} {QUESTIONS}",
    "rules list": "--project --json",
    "rules add": "--project --dry-run",
    "rules import": "--project --dry-run",
    "rules export": "--project --output -o",
    "rules check": "--data --labels --text-column",
    "models list": "--project --json",
    "models pin": "--project",
    "models unpin": "--project",
    "models serve": "--project",
}
ENVIRONMENT = {
    "LABEL_STUDIO_URL": "http://studio.example",
    "LABEL_STUDIO_API_KEY": "token",
    "MODEL_DIR": "/srv/regal",
    "REDIS_URL": "redis://redis.example",
    "BASIC_AUTH_USER": "user",
    "BASIC_AUTH_PASS": "password",
    "REGAL_BACKEND_URL": "http://backend.example",
    "REGAL_PUBLIC_URL": "http://public.example",
    "REGAL_LABEL_STUDIO_PUBLIC_URL": "http://browser.example",
    "REGAL_ENCODER": "an/encoder",
    "REGAL_READER": "a/reader",
    "REGAL_GAMMA": "0.5",
    "REGAL_DENOISER": "majority",
    "REGAL_PRESET": "paper",
    "REGAL_AUDIT_SHARE": "0.3",
    "REGAL_ORDER_TASKS": "false",
    "REGAL_MODELS_GB": "3",
    "REGAL_CACHE_GB": "4",
    "REGAL_SWEEP_SECONDS": "5",
    "REGAL_TEXT_HOSTS": "files.example",
    "REGAL_WEBHOOK_PAYLOADS": "true",
    "REGAL_LABEL_STUDIO_COMMAND": "another-label-studio",
}
EXTRA_PARAMS = {
    "seeds": {"A": ["word"]},
    "gamma": 0.5,
    "denoiser": "majority",
    "preset": "paper",
    "audit_share": 0.3,
    "order_tasks": False,
    "encoder": "an/encoder",
    "reader": "a/reader",
    "control": "topic",
    "question": "When?",
    "store_predictions": False,
}


def read_source():
    paths = [*ROOT.glob("regal_core/**/*.py"), *ROOT.glob("backend/regal_backend/**/*.py")]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


@pytest.mark.parametrize(
    ("name", "positional_count", "keywords"),
    [
        ("regal_core:RegalClassifier", 1, "cache_dir"),
        ("regal_core:RegalClassifier.fit", 3, ""),
        ("regal_core:RegalClassifier.predict", 2, ""),
        ("regal_core:RegalClassifier.predict_proba", 2, ""),
        ("regal_core:RegalClassifier.suggest", 2, ""),
        ("regal_core:RegalClassifier.save", 2, ""),
        ("regal_core:load_model", 1, ""),
        ("regal_core:load_model", 2, ""),
        ("regal_core.documents:Documents", 2, ""),
        ("regal_core.inputs:read_inputs", 2, "kind"),
        ("regal_core.round:run_round", 2, "suggestions kind"),
        ("regal_core.rules.rule:function_rules", 2, ""),
        ("regal_core.rules.matcher:Matcher", 1, ""),
        ("regal_backend.jobs.worker:run_job", 2, ""),
    ],
)
def test_python_name_accepts_its_documented_arguments(name, positional_count, keywords):
    signature = inspect.signature(
        pkgutil.resolve_name(name), annotation_format=inspect.Format.STRING
    )
    arguments = signature.bind(*[None] * positional_count, **dict.fromkeys(keywords.split()))
    assert len(arguments.arguments) == positional_count + len(keywords.split())


def test_returned_values_have_their_documented_fields(encodings):
    inputs = read_inputs(TICKETS_FILE, [SEEDS_FILE])
    supervision = dataclasses.replace(inputs.supervision, rules=inputs.supervision.rules)
    outcome = run_round(Documents(inputs.corpus, encodings), supervision, suggestions=1)
    assert re.fullmatch(
        r"Prediction\(result='Billing', score=[\d.]+, source='rules'\)",
        repr(outcome.predictions[0]),
    )
    assert re.fullmatch(r".+ => \w+", str(outcome.suggestions[0].rule))


def test_estimator_has_its_documented_attributes(encodings):
    estimator_class = pkgutil.resolve_name("regal_core:RegalClassifier")
    estimator = estimator_class(["refund => Billing", "parcel => Delivery"], cache_dir=encodings)
    estimator.fit(["a refund", "a parcel"], None)
    assert list(estimator.transduction_) == list(estimator.classes_) == ["Billing", "Delivery"]


def test_classes_named_in_the_docs_exist():
    names = """Corpus LabelMatrix TextEncoder RuleProposer SnippetSelector PhrasePruner TaskKind
        Control Model"""
    assert set(names.split()) <= set(re.findall(r"^class (\w+)", read_source(), re.MULTILINE))


def test_entry_points_exist():
    model_module = ast.parse((ROOT / "backend/model.py").read_text())
    assert "RegalModel" in {getattr(node, "name", None) for node in model_module.body}
    assert (ROOT / "backend/_wsgi.py").is_file()
    [script] = importlib.metadata.entry_points(group="console_scripts", name="regal")
    assert callable(script.load())


@pytest.mark.parametrize(("name", "options"), OPTIONS_BY_COMMAND.items())
def test_command_has_its_options(name, options):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    actual = {option for item in command.params for option in (*item.opts, *item.secondary_opts)}
    assert set(options.split()) <= actual


def test_exit_codes_are_2_for_bad_input_and_1_for_a_failed_check(tmp_path):
    assert regal("search", tmp_path / "missing.csv", "refund").returncode == 2
    # No token is set, and nothing can be written under a file.
    (tmp_path / "file").touch()
    assert regal("doctor", variables={"MODEL_DIR": str(tmp_path / "file/x")}).returncode == 1


def test_each_environment_variable_changes_a_setting(monkeypatch):
    monkeypatch.delenv("REGAL_LABEL_STUDIO_COMMAND", raising=False)
    defaults = Settings.load().model_dump()
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    changed = [key for key, value in Settings.load().model_dump().items() if value != defaults[key]]
    assert len(changed) == len(ENVIRONMENT)
    assert {"WNSEARCHDIR", "OMP_NUM_THREADS"} <= set(re.findall(r'"(\w+)"', read_source()))


@pytest.mark.parametrize(
    ("name", "value"),
    [*EXTRA_PARAMS.items(), ("denoiser", "snorkel"), ("denoiser", "snorkel-balanced")],
)
def test_extra_param_changes_an_option(name, value):
    settings = Settings.load()
    defaults = ProjectOptions.read({"denoiser": "accuracy"}, settings)
    assert ProjectOptions.read({name: value}, settings) != defaults


@pytest.mark.parametrize(
    ("kind", "example", "column"),
    [
        ("classification", "tickets", "label"),
        ("multilabel", "feedback", "labels"),
        ("spans", "recipes", "spans"),
        ("aspects", "recipes", "spans"),
        ("answers", "notices", "answers"),
    ],
)
def test_kind_writes_its_output_columns(kind, example, column, tmp_path):
    output = tmp_path / "output.jsonl"
    files = [EXAMPLES / f"{example}.jsonl", "--rules", EXAMPLES / f"{example}.rules"]
    done = regal("label", *files, "--task", kind, "--rules-only", "-o", output)
    assert done.returncode == 0, done.stderr
    rows = load_json_lines(output)
    assert {column, "score", "source"} <= rows[0].keys()
    assert "rules" in {row["source"] for row in rows} <= {"human", "rules", "model", "none"}
    if column == "spans":
        assert next(row["spans"][0] for row in rows if row["spans"]).keys() == {
            "start",
            "end",
            "label",
        }


def test_label_matrix_has_its_keys(tmp_path):
    output = tmp_path / "matrix.npz"
    regal("label", TICKETS_FILE, "--rules", SEEDS_FILE, "--rules-only", "-o", output)
    assert set(np.load(output)) == {"L", "labels", "rules"}


def test_http_routes_exist():
    routes = {rule.rule for rule in create_app(Settings.load()).url_map.iter_rules()}
    expected = "health setup predict webhook versions probe/health probe/setup metrics report"
    assert {f"/{path}" for path in expected.split()} <= routes


def test_queued_job_has_the_released_path_and_keys():
    redis = fakeredis.FakeRedis()
    queues = [Jobs(redis, channel) for channel in Channel]
    assert [jobs.queue.name for jobs in queues] == ["regal-round", "regal-encode", "regal-publish"]
    queues[0].request(7)
    [job] = queues[0].queue.jobs
    assert (job.func_name, list(job.args)) == ("regal_backend.jobs.worker.run_job", ["round", 7])
    assert set(redis.keys("regal:*")) == {b"regal:round:7:dirty", b"regal:round:7:queued"}


def test_makefile_has_its_targets_and_variables():
    makefile = (ROOT / "Makefile").read_text()
    targets = set(re.findall(r"^([\w./-]+):", makefile, re.MULTILINE))
    assert {"demo", "test", "install", "english", ".venv-label-studio/ready"} <= targets
    assert {"DATA", "RULES", "LABELS", "TASK"} <= set(re.findall(r"\$\$\{(\w+):", makefile))
