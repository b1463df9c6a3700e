"""Serves the playground's static files, which call only the public API."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from diglot.schemas.errors import NotFound

_FOLDER = Path(__file__).parents[1] / "playground"
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


async def playground(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    for file in _FOLDER.iterdir():
        if file.name == name:
            return FileResponse(file, headers=_HEADERS)
    raise NotFound("the playground has no such file")
