"""Errors as TGI writes them, so that its clients raise their typed exceptions."""

from typing import Any

from diglot.adapters.dialects.shared.statuses import COMMON, look_up
from diglot.schemas.errors import DiglotError, GenerationFailed, InvalidRequest

_STATUSES = COMMON | {InvalidRequest: (422, "validation"), GenerationFailed: (424, "generation")}
_PREFIXES = {
    InvalidRequest: "Input validation error: ",
    GenerationFailed: "Request failed during generation: ",
    DiglotError: "",
}


def render_error(error: DiglotError, user_agent: str) -> tuple[int, dict[str, Any]]:
    status, error_type = look_up(_STATUSES, error)
    return status, {"error": look_up(_PREFIXES, error) + error.message, "error_type": error_type}
