"""Finds what a template does with tools, by rendering sample conversations."""

from collections.abc import Sequence
from dataclasses import dataclass

from diglot.adapters.parsers.formats import CallFormat, find_call_format
from diglot.app.pipeline.chat.messages import template_message, template_tool, with_short_ids
from diglot.app.pipeline.chat.template import ChatTemplate
from diglot.schemas.chat import Message, Tool, ToolCall

_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string", "description": "A key"}}}
_TOOL = Tool("sample_tool", "sample-description", _PARAMETERS)
_QUESTION = Message("user", "Hi")


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolSupport:
    shows_tools: bool
    shows_history: bool
    """Both a call and its result."""
    shows_parallel_calls: bool
    needs_short_ids: bool
    call_format: CallFormat | None


def probe(template: ChatTemplate) -> ToolSupport:
    def render(messages: Sequence[Message]) -> str:
        return template.try_render(
            [template_message(message) for message in messages],
            tools=[template_tool(_TOOL)],
            add_generation_prompt=True,
        )

    def render_history(calls: int) -> str:
        return render([with_short_ids(message) for message in _history(calls)])

    offer, one_call = render([_QUESTION]), render_history(1)
    return ToolSupport(
        shows_tools=_TOOL.name in offer,
        shows_history=_shows(one_call, 1),
        shows_parallel_calls=_shows(render_history(2), 2),
        needs_short_ids=not _shows(render(_history(1)), 1),
        call_format=find_call_format(offer + one_call),
    )


def _history(count: int) -> list[Message]:
    calls = tuple(
        ToolCall(f"call_of_usual_length_{n}", _TOOL.name, f'{{"key": "argument-{n}"}}')
        for n in range(count)
    )
    results = [
        Message("tool", f"result-{n}", name=call.name, tool_call_id=call.id)
        for n, call in enumerate(calls)
    ]
    return [_QUESTION, Message("assistant", "", tool_calls=calls), *results]


def _shows(prompt: str, count: int) -> bool:
    return all(f"argument-{n}" in prompt and f"result-{n}" in prompt for n in range(count))
