"""Permissions under MODEL_DIR."""

import stat

from regal_backend.settings import Settings

OWN_FILES = [
    "listening.json",
    "projects/7/texts.parquet",
    "projects/7/models/regal-r1-abcdef/weights.safetensors",
    "keep/7.1700000000/rulebackup.json",
    "locks/7.lock",
    f"encodings/v1-0123456789ab/{'a' * 32}.safetensors",
    "demo/label-studio/login.json",
    "demo/backend/projects/1/texts.parquet",
]
USER_FILES = [
    "notes.txt",
    "projects/2024/plan.txt",
    "keep/letter.txt",
    "encodings/v1-draft/model.safetensors",
    "demo/slides.txt",
]


def create_public_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def find_public_paths(directory):
    paths = (directory, *directory.rglob("*"))
    return {path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077}


def test_loading_settings_makes_existing_entries_private(tmp_path, monkeypatch):
    create_public_files(tmp_path, OWN_FILES)
    monkeypatch.setenv("MODEL_DIR", str(tmp_path))
    Settings.load()
    assert find_public_paths(tmp_path) == {tmp_path}


def test_other_entries_of_a_shared_directory_keep_their_modes(tmp_path, monkeypatch):
    create_public_files(tmp_path, USER_FILES)
    expected = find_public_paths(tmp_path)
    create_public_files(tmp_path, OWN_FILES)
    (tmp_path / "projects/7/link").symlink_to(tmp_path / "notes.txt")
    monkeypatch.setenv("MODEL_DIR", str(tmp_path))
    Settings.load()
    assert find_public_paths(tmp_path) == expected | {tmp_path / "projects/7/link"}
