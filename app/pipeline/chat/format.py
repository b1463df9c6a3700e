"""How one model is spoken to."""

from collections.abc import Callable
from dataclasses import dataclass

from transformers import PreTrainedTokenizerBase

from diglot.app.pipeline.chat.template import ChatTemplate, read_template
from diglot.schemas.chat import Chat
from diglot.schemas.errors import Unsupported
from diglot.schemas.events import ReplyParser
from diglot.schemas.notices import Notice
from diglot.schemas.request import Constraint


@dataclass(frozen=True, slots=True)
class PreparedChat:
    text: str
    """The prompt, with any BOS that the model needs."""
    constraint: Constraint | None
    """The caller's, or the one that forces a tool call."""
    new_parser: Callable[[], ReplyParser] | None
    """Makes the parser for one choice. None when the reply is plain text."""
    notices: tuple[Notice, ...]


class ChatFormat:
    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        *,
        template: str | None = None,
        tool_call_parser: str | None = None,
        reasoning_parser: str | None = None,
    ) -> None:
        own = tokenizer.chat_template
        own = own.get("default") if isinstance(own, dict) else own
        self.template: str | None = own if template is None else read_template(template)
        self._template = ChatTemplate(tokenizer, self.template) if self.template else None

    def prepare(self, chat: Chat, constraint: Constraint | None) -> PreparedChat:
        if self._template is None:
            raise Unsupported(
                "This model has no chat template, so it cannot take `messages`. "
                "Send a plain prompt, or start the server with --chat-template.",
                "messages",
            )
        if chat.tools:
            raise Unsupported("`tools` are not supported.", "tools")
        notices = self._template.check_kwargs(chat.template_kwargs)
        text = self._template.render(
            [{"role": message.role, "content": message.content} for message in chat.messages],
            add_generation_prompt=chat.add_generation_prompt and not chat.continue_final_message,
            continue_final_message=chat.continue_final_message,
            **chat.template_kwargs,
        )
        return PreparedChat(text, constraint, None, notices)
