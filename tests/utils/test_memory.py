import subprocess
import sys
from pathlib import Path

import pytest
import torch

from rkm.utils import memory


@pytest.mark.parametrize(
    "name", ["memory.max", "jobs/memory.max", "jobs/7/memory.max", "memory/memory.limit_in_bytes"]
)
def test_the_limit_of_a_container_or_a_job_counts(tmp_path, monkeypatch, name):
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    (tmp_path / "own").write_text("0::/jobs/7\n")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("max\n")
    memory.check_room(10**6, "", "")
    (tmp_path / name).write_text("1000000\n")
    with pytest.raises(memory.OutOfMemory, match=r"to try.* Ask less"):
        memory.check_room(10**6, "to try", "Ask less.")


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit")
@pytest.mark.parametrize(("limit", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_counts(limit, used):
    code = (
        "import psutil, resource; from rkm.utils.memory import check_room;"
        "check_room(600_000_000, 'at first', '');"
        f"cap = psutil.Process().memory_info().{used} + 500_000_000;"
        f"resource.setrlimit(resource.{limit}, (cap, cap));"
        "check_room(600_000_000, 'under the limit', '')"
    )
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "OutOfMemory: This problem needs 0.60 GB under the limit" in result.stderr


def test_the_allocators_error_gets_a_remedy():
    with pytest.raises(RuntimeError, match=r"^Out of memory\. Ask less"):  # noqa: SIM117
        with memory.explaining_memory("Ask less."):
            torch.empty(2**56, dtype=torch.uint8)
