"""The reply formats that Diglot reads without vLLM."""

import re
from dataclasses import dataclass
from functools import cache

from transformers.utils.chat_parsing.response_templates import (
    ResponseTemplate,
    load_response_template,
)

CONTENT, REASONING, CALLS = "content", "reasoning", "tool_calls"

THINK = "think"
THINK_OPENER, THINK_CLOSER = "<think>", "</think>"


@dataclass(frozen=True, slots=True, kw_only=True)
class CallFormat:
    """How a model writes a call: a JSON object with a name and arguments, between markers."""

    opener: str = ""
    closer: str = ""
    bare: bool = False
    """Calls may also begin a reply, with no opener."""
    arguments_key: str = "arguments"
    signature: re.Pattern[str] | None = None
    """Matches a prompt that shows a call in this format."""

    def wrap(self, call: str) -> str:
        return call if self.bare else f"{self.opener}\n{call}\n{self.closer}"


HERMES = CallFormat(
    opener="<tool_call>",
    closer="</tool_call>",
    signature=re.compile(r'<tool_call>\s*\{"(name|arguments)"'),
)
LLAMA3 = CallFormat(
    opener="<|python_tag|>",
    bare=True,
    arguments_key="parameters",
    signature=re.compile(r'<\|end_header_id\|>\s*(<\|python_tag\|>)?\{"name": "\w+", "parameters"'),
)
PLAIN_JSON = CallFormat(bare=True)
"""What a JSON schema can force from any model."""

# vLLM's names for the same formats, so that a command line carries over.
CALL_FORMATS = {"hermes": HERMES, "llama3_json": LLAMA3}


def find_call_format(prompt: str) -> CallFormat | None:
    """The format of the calls that a prompt shows."""
    known = CALL_FORMATS.values()
    return next((form for form in known if form.signature and form.signature.search(prompt)), None)


@cache
def response_template(calls: CallFormat | None, reasoning: bool) -> ResponseTemplate:
    fields: dict[str, dict[str, str]] = {CONTENT: {}}
    if reasoning:
        fields[REASONING] = {"open": THINK_OPENER, "close": THINK_CLOSER}
    if calls and calls.opener:
        fields[CALLS] = {"open": calls.opener} | ({"close": calls.closer} if calls.closer else {})
    # The anchor is required but unused: a prompt holds users' text, so it is never parsed.
    return load_response_template({"start_anchor_pattern": r"\Z", "fields": fields})
