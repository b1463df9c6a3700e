"""Reduces the many paths that clients build to the routes that we have.

Clients append their own suffix to whatever URL they were given, and a redirect would lose the
body of a POST, so the path is rewritten instead.
"""

import re
from typing import NamedTuple

_SLASHES = re.compile(r"/{2,}")
_OF_MODEL = re.compile(
    r"(?:/hf-inference)?/(?:models|pipeline/text-generation)/(?P<model>.+?)"
    r"(?P<rest>(?:/v1)?/(?:chat/completions|completions|models|info|health)|/v1)?"
)
_ALIASES = {
    "/v1": "/",
    "/completions": "/v1/completions",
    "/chat/completions": "/v1/chat/completions",
    "/generate/v1/chat/completions": "/v1/chat/completions",
    "/v1/v1/chat/completions": "/v1/chat/completions",
    "/models": "/v1/models",
    "/v1/info": "/info",
    "/v1/health": "/health",
    "/generate/info": "/info",
    "/generate/health": "/health",
    "/api-doc/openapi.json": "/openapi.json",
}


class Target(NamedTuple):
    path: str
    model: str | None = None
    """The model that the path named."""


def resolve(method: str, path: str) -> Target:
    path = _SLASHES.sub("/", path).rstrip("/") or "/"
    if not (match := _OF_MODEL.fullmatch(path)):
        return Target(_ALIASES.get(path, path))
    rest = match["rest"] or "/"
    if rest == "/" and method != "POST":
        return Target(f"/v1/models/{match['model']}")
    return Target(_ALIASES.get(rest, rest), match["model"])
