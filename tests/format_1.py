"""Access to the files that the first release wrote."""

import json
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures" / "format_1"


def load_json_output(name):
    return json.loads((FIXTURES / "json_output" / f"{name}.json").read_bytes())


def load_json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def list_key_paths(value, prefix=""):
    """Return the path and JSON type of every non-null value, such as `rules[].query: str`."""
    if isinstance(value, dict):
        return {path for key in value for path in list_key_paths(value[key], f"{prefix}.{key}")}
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, f"{prefix}[]")}
    if value is None:
        return set()
    return {f"{prefix}: {'number' if type(value) in (int, float) else type(value).__name__}"}


def assert_has_released_keys(output, name):
    """Check that a `--json` output has every key of the release's. It may have more."""
    assert list_key_paths(load_json_output(name)) - list_key_paths(output) == set()
