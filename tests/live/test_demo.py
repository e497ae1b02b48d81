import os
import re
import shutil
import signal
import subprocess

import httpx
import pytest

from regal_backend.processes import python_module
from support import eventually


def test_the_demo_starts_ready_to_review_and_ctrl_c_stops_it_all(
    label_studio_command, label_studio, label_studio_folder, tmp_path
):
    # A database that has its tables already saves most of a minute.
    shutil.copytree(label_studio_folder, tmp_path / "demo" / "label-studio")
    log = tmp_path / "log"
    variables = {"MODEL_DIR": str(tmp_path), "REGAL_LABEL_STUDIO_COMMAND": label_studio_command}
    with log.open("w") as stream:
        demo = subprocess.Popen(
            python_module("regal_backend", "demo"),
            env=os.environ | variables,
            stdout=stream,
            stderr=stream,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        eventually(lambda: "Ctrl-C" in log.read_text() or demo.poll() is not None, 300)
        studio, rules = re.search(r"Review rules +(\S+)/projects/(\d+)", log.read_text()).groups()
        backend = re.search(r"listening at (\S+),", log.read_text())[1]
        login = {"Authorization": f"Token {label_studio.token}"}
        first = httpx.get(f"{studio}/api/projects/{rules}/next/", headers=login, timeout=60).json()
        assert first["data"]["kind"] == "suggestion"
    finally:
        demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 0
    assert "Traceback" not in log.read_text()
    for url in (studio, backend):
        with pytest.raises(httpx.ConnectError):
            httpx.get(f"{url}/health")
