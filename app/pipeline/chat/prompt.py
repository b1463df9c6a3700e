"""Renders a conversation so that the model sees all of it, whatever its template leaves out."""

from collections.abc import Mapping, Sequence
from typing import Any

from diglot.adapters.parsers.formats import HERMES, CallFormat
from diglot.app.pipeline.chat import tool_text
from diglot.app.pipeline.chat.messages import (
    one_call_a_turn,
    template_message,
    template_tool,
    with_short_ids,
)
from diglot.app.pipeline.chat.template import ChatTemplate
from diglot.app.pipeline.chat.tool_support import probe
from diglot.schemas.chat import Chat, Message


class Prompter:
    def __init__(self, template: ChatTemplate) -> None:
        self.template = template
        self.support = probe(template)

    def render(self, chat: Chat, form: CallFormat | None, kwargs: Mapping[str, Any]) -> str:
        """`form` is how the reply's calls will be read, where that is known."""
        messages = self._history(chat.messages, form or HERMES)
        tools = None
        if chat.tools and self.support.shows_tools:
            tools = [template_tool(tool) for tool in chat.tools]
            if chat.tool_prompt:
                messages = tool_text.append_to_last_message(messages, chat.tool_prompt)
        elif chat.tools:
            description = tool_text.describe_tools(chat, form)
            messages = tool_text.append_to_last_message(messages, description)
        return self.template.render(
            [template_message(message) for message in messages],
            tools=tools,
            add_generation_prompt=chat.add_generation_prompt and not chat.continue_final_message,
            continue_final_message=chat.continue_final_message,
            **kwargs,
        )

    def _history(self, messages: Sequence[Message], form: CallFormat) -> Sequence[Message]:
        if not any(message.tool_calls or message.role == "tool" for message in messages):
            return messages
        if not self.support.shows_history:
            return tool_text.retell_history(messages, form)
        if not self.support.shows_parallel_calls:
            messages = list(one_call_a_turn(messages))
        if self.support.needs_short_ids:
            messages = [with_short_ids(message) for message in messages]
        return messages
