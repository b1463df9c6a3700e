import pytest

from diglot.adapters.dialects.hf.errors import render_error
from diglot.schemas import errors

HUB = "unknown/None; hf_hub/0.27.0; python/3.11.7"


@pytest.mark.parametrize(
    ("kind", "status", "error_type", "prefix"),
    [
        (errors.InvalidRequest, 422, "validation", "Input validation error: "),
        (errors.ContextExceeded, 422, "validation", "Input validation error: "),
        (errors.Unsupported, 422, "validation", "Input validation error: "),
        (errors.BodyTooLarge, 413, "validation", ""),
        (errors.GenerationFailed, 424, "generation", "Request failed during generation: "),
        (errors.Overloaded, 429, "overloaded", ""),
        (errors.Unavailable, 503, "overloaded", ""),
        (errors.DiglotError, 500, "internal", ""),
    ],
)
def test_every_client_gets_the_type(kind, status, error_type, prefix):
    expected = (status, {"error": prefix + "why", "error_type": error_type})
    assert render_error(kind("why"), "curl/8") == render_error(kind("why"), HUB) == expected


@pytest.mark.parametrize(
    ("kind", "status", "error_type"),
    [
        (errors.Unauthorized, 401, "unauthorized"),
        (errors.Forbidden, 403, "forbidden"),
        (errors.UnknownModel, 404, "not_found"),
        (errors.WrongMethod, 405, "method_not_allowed"),
    ],
)
def test_huggingface_hub_gets_no_type_where_tgi_sends_none(kind, status, error_type):
    assert render_error(kind("why"), "") == (status, {"error": "why", "error_type": error_type})
    assert render_error(kind("why"), HUB) == (status, {"error": "why"})
