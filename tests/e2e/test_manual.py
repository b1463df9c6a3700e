"""The manual's examples run, and print what it says they print."""

import re
import subprocess
import sys

import pytest

from tests.docs.pages import text_of

pytestmark = pytest.mark.engine

PAGES = ("README.md", "docs/chat.md", "docs/probabilities.md", "docs/sampling.md")
URL = "http://127.0.0.1:8000"
BLOCK = re.compile(r"^```(python|sh)\n([^`]*?)^```\n(?:\n```text\n([^`]*?)^```)?", re.M)
INTERPRETERS = {"python": sys.executable, "sh": "sh"}

EXAMPLES = [
    pytest.param(*block, id=f"{page} {place}")
    for page in PAGES
    for place, block in enumerate(BLOCK.findall(text_of(page)))
    if URL in block[1]
]


@pytest.mark.parametrize(("language", "code", "printed"), EXAMPLES)
def test_example(transformers_server, language, code, printed):
    command = [INTERPRETERS[language], "-c", code.replace(URL, transformers_server.url)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout
    if printed:
        assert result.stdout.strip() == printed.strip()
