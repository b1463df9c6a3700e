"""Everything that the HTTP and gRPC servers share."""

import hmac
from dataclasses import dataclass
from hashlib import sha256

from diglot.adapters.dialects.shared.call import Site
from diglot.app.metrics import Metrics
from diglot.app.pipeline.limits import Limits
from diglot.app.pipeline.model import TextModel, load_text_model
from diglot.app.pipeline.pipeline import Pipeline
from diglot.app.pipeline.plan import Planner
from diglot.app.settings import Settings
from diglot.schemas.engine import Abilities, Engine
from diglot.schemas.errors import StartupError, Unauthorized

# How many times a largest body an answer may repeat, through `echo` and `n`.
_ECHO_FACTOR = 8


@dataclass(frozen=True, slots=True)
class Gateway:
    settings: Settings
    pipeline: Pipeline
    site: Site
    metrics: Metrics

    def check_key(self, authorization: bytes) -> None:
        if not self.settings.api_key:
            return
        scheme, _, key = authorization.partition(b" ")
        # Digests have one length, and every key is compared, so timing tells nothing.
        sent = sha256(key.strip()).digest()
        matches = [
            hmac.compare_digest(sent, sha256(known.encode()).digest())
            for known in self.settings.api_key
        ]
        if scheme.lower() != b"bearer" or not any(matches):
            raise Unauthorized("the API key is missing or wrong: send Authorization: Bearer KEY")


def build_gateway(settings: Settings, engine: Engine, model: TextModel | None = None) -> Gateway:
    abilities = engine.abilities
    planner = Planner(
        model=model or _text_model(settings, abilities),
        abilities=abilities,
        limits=_limits(settings, abilities),
        watermark_key=settings.watermark_key,
        draw_seeds=settings.draw_seeds,
        drop_unsupported=settings.drop_unsupported,
    )
    pipeline = Pipeline(engine, planner)
    site = Site(
        names=settings.served_model_name or (settings.model or abilities.model,),
        adapters=abilities.adapters,
        strict=settings.strict,
        max_nesting=settings.max_nesting,
    )
    return Gateway(settings, pipeline, site, Metrics(pipeline))


def _text_model(settings: Settings, abilities: Abilities) -> TextModel:
    return load_text_model(
        abilities,
        trust_remote_code=settings.trust_remote_code,
        chat_template=settings.chat_template,
        fim_template=settings.fim_template,
        tool_call_parser=settings.tool_call_parser,
        reasoning_parser=settings.reasoning_parser,
    )


def _limits(settings: Settings, abilities: Abilities) -> Limits:
    total = min(settings.max_total_tokens or abilities.context_length, abilities.context_length)
    if settings.max_input_tokens and settings.max_input_tokens >= total:
        raise StartupError(f"--max-input-tokens must be below the total of {total} tokens")
    return Limits(
        max_total_tokens=total,
        max_input_tokens=settings.max_input_tokens or total - 1,
        max_concurrent_requests=settings.max_concurrent_requests or abilities.max_sequences,
        max_client_batch_size=settings.max_client_batch_size,
        max_best_of=settings.max_best_of,
        max_top_n_tokens=settings.max_top_n_tokens,
        max_logprob_entries=settings.max_logprob_entries,
        max_stop_sequences=settings.max_stop_sequences,
        max_stop_length=settings.max_stop_length,
        max_echoed_characters=_ECHO_FACTOR * settings.payload_limit,
    )
