"""A conversation in the shape that chat templates read."""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from diglot.schemas.chat import Message, Tool, ToolCall


def template_tool(tool: Tool) -> dict[str, Any]:
    # Templates add to and loop over these without checking that they are there.
    parameters = dict(tool.parameters or {"type": "object", "properties": {}})
    function = {"name": tool.name, "description": tool.description or "", "parameters": parameters}
    return {"type": "function", "function": function}


def template_message(message: Message) -> dict[str, Any]:
    """Unset keys are left out, since templates test for their presence."""
    optional = {
        "name": message.name,
        "reasoning_content": message.reasoning,
        "reasoning": message.reasoning,
        "thinking": message.reasoning,
        "tool_calls": [_template_call(call) for call in message.tool_calls],
        "tool_call_id": message.tool_call_id,
    }
    present = {key: value for key, value in optional.items() if value}
    return {"role": message.role, "content": message.content, **present}


def _template_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": arguments_object(call)}
    return {"id": call.id, "type": "function", "function": function}


def arguments_object(call: ToolCall) -> Any:
    """Text that is not JSON stays text: the model wrote it, and may have to be told so."""
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
        json.dumps(arguments, ensure_ascii=False).encode()  # An escape can hide a lone surrogate.
    except (ValueError, RecursionError):
        return call.arguments
    return arguments


def one_call_a_turn(messages: Sequence[Message]) -> Iterator[Message]:
    """Retells parallel calls as a series, each just before its result."""
    unanswered: defaultdict[str | None, deque[Message]] = defaultdict(deque)
    for message in messages:
        if message.role != "tool":
            yield from chain.from_iterable(unanswered.values())
            unanswered.clear()
        elif unanswered[message.tool_call_id]:
            yield unanswered[message.tool_call_id].popleft()
        if len(message.tool_calls) < 2:
            yield message
            continue
        for place, call in enumerate(message.tool_calls):
            turn = Message("assistant", "") if place else message
            unanswered[call.id].append(replace(turn, tool_calls=(call,)))
    yield from chain.from_iterable(unanswered.values())


def with_short_ids(message: Message) -> Message:
    """Mistral's templates take only ids of nine letters and digits."""
    calls = tuple(replace(call, id=_short(call.id)) for call in message.tool_calls)
    answered = message.tool_call_id and _short(message.tool_call_id)
    return replace(message, tool_calls=calls, tool_call_id=answered)


def _short(call_id: str) -> str:
    return hashlib.sha256(call_id.encode()).hexdigest()[:9]
