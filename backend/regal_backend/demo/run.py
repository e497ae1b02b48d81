"""Starting the parts of the demo in order, and stopping them all at the end."""

import os
import shlex
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from regal_backend.connection.commands import connect_project
from regal_backend.demo.local_studio import USER, LocalStudio, free_port, local_studio
from regal_backend.demo.project import demo_project, is_fully_labelled
from regal_backend.server.hosting import listening
from regal_backend.settings import DEFAULT_PORT, Settings
from regal_backend.store import Activity, ProjectStore, backend_url, report_url
from regal_backend.studio.client import Studio
from regal_backend.studio.label_config import parse_config
from regal_core.errors import RegalError
from regal_core.inputs import Inputs
from regal_core.permissions import create_private_directory

_LABEL_STUDIO_PORT = 8080


def run_demo(
    settings: Settings,
    inputs: Inputs,
    config: str,
    questions: Sequence[str],
    rule_files: Sequence[Path],
    say: Callable[[str], None],
) -> None:
    parse_config(config)
    folder = settings.model_dir / "demo"
    create_private_directory(folder)
    try:
        lock = FileLock(folder / "running.lock", mode=0o600).acquire(timeout=0)
    except Timeout:
        raise RegalError(f"A demo is already running in {folder}. Stop that one first.") from None
    say("Starting Label Studio. The first time, that takes a minute.")
    port = free_port(_LABEL_STUDIO_PORT)
    with lock, local_studio(settings.label_studio_command, folder / "label-studio", port) as local:
        settings = _demo_settings(local, folder / "backend")
        say(f"Importing {len(inputs.corpus):,} texts.")
        if is_fully_labelled(inputs):
            say("Every row has a label, so the labels are left out for REGAL to find.")
        project_id = demo_project(Studio(settings), inputs, config, questions)

        store = ProjectStore(settings.model_dir, project_id)
        store.report(error=None)
        with listening(settings, "127.0.0.1", free_port(DEFAULT_PORT)) as server:
            threading.Thread(target=server.run, daemon=True).start()
            holder = connect_project(settings, project_id, rule_files, lambda change: None)
            assert holder
            say("Reading the texts, for the first suggestions.")
            _wait_for_suggestions(store)
            quoted = shlex.quote(str(settings.model_dir))
            say(
                f"\nReady. Log in as {USER} with the password {local.password}\n\n"
                f"  Review rules    {local.url}/projects/{holder.id}/data?labeling=1\n"
                "                  1 accepts, 2 rejects, Ctrl+Enter submits\n"
                f"  See the labels  {local.url}/projects/{project_id}/data\n"
                f"  Read the report {report_url(settings, backend_url(settings), project_id)}\n"
                f"                  with the token {local.token}\n"
                f"  Other commands  export MODEL_DIR={quoted} \\\n"
                f"                    LABEL_STUDIO_URL={local.url} \\\n"
                f"                    LABEL_STUDIO_API_KEY={local.token}\n\n"
                f"Ctrl-C stops everything. Your work stays in {folder}"
            )
            threading.Event().wait()


def _demo_settings(local: LocalStudio, model_dir: Path) -> Settings:
    """Through the environment, which the workers read. Nothing of a real set-up may be used."""
    addresses = ("REGAL_BACKEND_URL", "REGAL_PUBLIC_URL", "REGAL_LABEL_STUDIO_PUBLIC_URL")
    for name in (*addresses, "REDIS_URL", "BASIC_AUTH_USER", "BASIC_AUTH_PASS"):
        os.environ.pop(name, None)
    os.environ.update(
        LABEL_STUDIO_URL=local.url, LABEL_STUDIO_API_KEY=local.token, MODEL_DIR=str(model_dir)
    )
    return Settings.load()


def _wait_for_suggestions(store: ProjectStore) -> None:
    while not (activity := store.read(Activity) or Activity()).suggested_for:
        if activity.error:
            raise RegalError(activity.error)
        time.sleep(0.2)
