"""Callers that are not a client library: curl, Windows tools and web pages."""

import json

import pytest

from tests.support.server import scripted_server

TEXT = json.dumps({"inputs": "é", "parameters": {"max_new_tokens": 0}}, ensure_ascii=False)
ANSWER = [{"generated_text": "é"}]
FRIEND = "https://app.example"


@pytest.mark.parametrize(
    "content_type",
    [None, "application/x-www-form-urlencoded", "text/plain", "application/json; charset=latin-1"],
)
def test_json_is_read_whatever_the_content_type_says(server, content_type):
    headers = {"content-type": content_type} if content_type else {}
    assert server.http.post("/", content=TEXT.encode(), headers=headers).json() == ANSWER


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_understood(server, encoding):
    assert server.http.post("/", content=TEXT.encode(encoding)).json() == ANSWER


@pytest.mark.parametrize(
    ("method", "path", "content", "status"),
    [
        ("POST", "/generate", "", 422),
        ("POST", "/generate", "inputs=Hi", 422),
        ("POST", "/generate", "[]", 422),
        ("POST", "/v1/completions", "{", 400),
        ("POST", "/completions", "{", 400),
        ("POST", "/nothing", "{}", 404),
        ("GET", "/v1/nothing", None, 404),
        ("GET", "/generate", None, 405),
        ("POST", "/v1/models", "{}", 405),
    ],
)
def test_every_error_is_json_in_the_shape_of_its_path(server, method, path, content, status):
    response = server.http.request(method, path, content=content)
    assert response.status_code == status
    is_openai = path.startswith(("/v1/", "/completions"))
    assert isinstance(response.json()["error"], dict if is_openai else str)


@pytest.mark.parametrize("origin", [FRIEND, "null"])
def test_a_page_of_another_origin_is_refused(server, origin):
    response = server.http.post("/", content=TEXT, headers={"origin": origin})
    assert response.status_code == 403
    assert "--cors-allow-origin" in response.json()["error"]
    assert "access-control-allow-origin" not in response.headers
    assert preflight(server, origin).status_code == 403


def test_the_servers_own_pages_may_call(server):
    assert server.http.post("/", content=TEXT, headers={"origin": server.url}).json() == ANSWER


def test_a_listed_origin_may_send_a_key_and_read_answers_errors_and_headers():
    with scripted_server(cors_allow_origin=(FRIEND + "/",), api_key=("k",)) as server:
        allowed = preflight(server, FRIEND).headers
        assert allowed["access-control-allow-origin"] == FRIEND
        assert "authorization" in allowed["access-control-allow-headers"]
        for key, status in (("k", 200), ("wrong", 401)):
            headers = {"origin": FRIEND, "authorization": f"Bearer {key}"}
            response = server.http.post("/", content=TEXT, headers=headers)
            assert response.status_code == status
            assert response.headers["access-control-allow-origin"] == FRIEND
            assert response.headers["access-control-expose-headers"] == "*"
        headers = {"origin": "https://other.example", "authorization": "Bearer k"}
        assert server.http.post("/", content=TEXT, headers=headers).status_code == 403


def preflight(server, origin):
    headers = {
        "origin": origin,
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization, content-type",
    }
    return server.http.options("/", headers=headers)
