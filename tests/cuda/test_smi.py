"""nvidia-smi needs a GPU, so a script stands in for it."""

import shutil

import pytest

from gdbext.cuda.smi import local_gpus


@pytest.fixture
def smi(tmp_path, monkeypatch):
    def install(body):
        script = tmp_path / "nvidia-smi"
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


def test_each_gpu_is_listed(smi):
    smi("echo '8.6, 550.54.15, NVIDIA A10'; echo '12.0, 550.54.15, Card, with a comma'")
    assert [(str(gpu.sm), gpu.driver) for gpu in local_gpus()] == [("sm_86", "550.54.15"), ("sm_120", "550.54.15")]


@pytest.mark.parametrize(
    "body", [None, "exit 9", "echo '8.6, 550.1, A'; echo '[N/A], 550.1, B'", f"exec {shutil.which('sleep')} 60"]
)
def test_a_missing_failing_or_hanging_tool_gives_none(smi, body):
    if body:
        smi(body)
    assert local_gpus(timeout=0.5) == ()
