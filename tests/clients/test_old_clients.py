"""Runs the clients that need an environment of their own against the shared servers."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.clients.samples import FAULTY_URL_VARIABLE, URL_VARIABLE

FOLDER = Path(__file__).parent
PYTHON = FOLDER.parents[1] / ".envs/old-clients/bin/python"
OPTIONS = ("-q", "--tb=short", "--disable-warnings", f"--confcutdir={FOLDER}")


@pytest.mark.parametrize(
    "name", ["test_huggingface_hub.py", "old/test_inference_api.py", "old/test_text_generation.py"]
)
def test_in_the_old_environment(url, faulty_url, name):
    assert PYTHON.exists(), "`make test-clients` installs the old clients"
    urls = {URL_VARIABLE: url, FAULTY_URL_VARIABLE: faulty_url, "HF_INFERENCE_ENDPOINT": url}
    run = subprocess.run(
        [PYTHON, "-m", "pytest", *OPTIONS, FOLDER / name],
        env=os.environ | urls,
        capture_output=True,
        text=True,
        timeout=600,
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0
