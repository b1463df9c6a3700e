"""The routes that tokenise and generate nothing, in TGI's forms and in vLLM's."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from diglot.adapters.dialects.hf.tokens import render_tokens
from diglot.app.http.endpoints import parse_body
from diglot.app.http.exchange import HttpExchange, json_response
from diglot.app.pipeline.support import check_token_ids
from diglot.schemas.chat import Chat
from diglot.schemas.errors import InvalidRequest
from diglot.schemas.wire.tokens import DetokenizeBody, TokenizeBody


async def tokenize(request: Request) -> Response:
    """With `inputs`, TGI's list of tokens. With `prompt` or `messages`, vLLM's object."""
    return await HttpExchange.of(request).answer(request.receive, _tokenize)


async def chat_tokenize(request: Request) -> Response:
    return await HttpExchange.of(request).answer(request.receive, _chat_tokenize)


async def detokenize(request: Request) -> Response:
    return await HttpExchange.of(request).answer(request.receive, _detokenize)


async def tokenizer_info(request: Request) -> Response:
    model = HttpExchange.of(request).gateway.pipeline.model
    pretrained = model.tokenizer.pretrained
    names = ("bos_token", "eos_token", "pad_token", "unk_token")
    return json_response(
        {name: getattr(pretrained, name) for name in names}
        | {"tokenizer_class": type(pretrained).__name__, "chat_template": model.chat.template}
    )


def _tokenize(exchange: HttpExchange, data: dict[str, Any]) -> Any:
    pipeline = exchange.gateway.pipeline
    tokenizer = pipeline.model.tokenizer
    if data.get("inputs") is None and data.get("messages") is not None:
        text, add_special_tokens, wants_names = _render_chat(exchange, data), False, False
    elif data.get("inputs") is None and data.get("prompt") is not None:
        body = exchange.validate(TokenizeBody, data)
        exchange.gateway.site.adapter_named(body.model)
        text, wants_names = body.prompt, body.return_token_strs
        add_special_tokens = body.add_special_tokens is not False
    else:
        inputs = parse_body(exchange, "/", data)[0].request.prompt
        if not isinstance(inputs, str):
            raise InvalidRequest("`inputs` must be one string here", "inputs")
        return render_tokens(inputs, *tokenizer.encode_with_spans(inputs))
    ids = tokenizer.encode(text, add_special_tokens=add_special_tokens)
    return {
        "count": len(ids),
        "max_model_len": pipeline.limits.max_total_tokens,
        "tokens": ids,
        "token_strs": tokenizer.pretrained.convert_ids_to_tokens(ids) if wants_names else None,
    }


def _chat_tokenize(exchange: HttpExchange, data: dict[str, Any]) -> Any:
    text = _render_chat(exchange, data)
    tokenizer = exchange.gateway.pipeline.model.tokenizer
    tokens = render_tokens(text, *tokenizer.encode_with_spans(text, add_special_tokens=False))
    return {"tokenize_response": tokens, "templated_text": text}


def _render_chat(exchange: HttpExchange, data: dict[str, Any]) -> str:
    request = parse_body(exchange, "/v1/chat/completions", data)[0].request
    if not isinstance(request.prompt, Chat):
        raise InvalidRequest("`messages` is required", "messages")
    return exchange.gateway.pipeline.model.chat.prepare(request.prompt, request.constraint).text


def _detokenize(exchange: HttpExchange, data: dict[str, Any]) -> Any:
    pipeline = exchange.gateway.pipeline
    body = exchange.validate(DetokenizeBody, data)
    exchange.gateway.site.adapter_named(body.model)
    check_token_ids(body.tokens, pipeline.engine.abilities.vocab_size, "tokens")
    return {"prompt": pipeline.model.tokenizer.decode(body.tokens)}
