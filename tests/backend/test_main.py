from unittest.mock import Mock

from regal_backend.cli import main
from support import regal


def test_running_out_of_memory_exits_2_without_a_traceback(monkeypatch):
    monkeypatch.setattr(main, "app", Mock(side_effect=MemoryError))
    result = regal("label", "tickets.csv")
    assert result.returncode == 2
    assert result.stderr.startswith("regal: out of memory.")
