"""Runs the examples of docs/empty-or-different.md from the page's own text."""

import doctest
from pathlib import Path

import pytest

pytestmark = pytest.mark.engine

PAGE = Path(__file__).parents[2] / "docs" / "empty-or-different.md"
DEFAULT_URL = "http://127.0.0.1:8000"


def test_each_example_gives_what_the_page_shows(transformers_server):
    text = PAGE.read_text()
    assert DEFAULT_URL in text
    text = text.replace(DEFAULT_URL, transformers_server.url)
    examples = doctest.DocTestParser().get_doctest(text, {}, PAGE.name, str(PAGE), 0)
    report = []
    results = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert not results.failed, "".join(report)
    assert results.attempted == text.count("\n>>> ") > 0
