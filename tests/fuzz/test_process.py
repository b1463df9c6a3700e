"""Signals and a dying engine, with the `diglot` command on the official vLLM wheel."""

import re
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from tests.support.grpc import GrpcClient, failure_of
from tests.support.scripted import SMOL
from tests.support.server import DIGLOT, served, wait_until
from tests.support.vllm import WEIGHTLESS_ARGS, require_official_wheel, weightless_environment

pytestmark = pytest.mark.engine

FLAGS = (SMOL, "--engine=vllm", "--grpc-port=0", "--graceful-termination-timeout=600")
ARGUMENTS = (*FLAGS, "--", *WEIGHTLESS_ARGS)


@pytest.fixture
def environment():
    require_official_wheel()
    return weightless_environment(step_ms=50)


@pytest.fixture
def server(environment):
    with served(*ARGUMENTS, env=environment) as server:
        server.children = children_of(server.process)
        yield server


def children_of(process):
    return psutil.Process(process.pid).children(recursive=True)


def engine_cores(children):
    return [child for child in children if "EngineCore" in " ".join(child.cmdline())]


def is_gone(child):
    try:
        return child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def started_stream(server, tokens):
    """A function that reads the rest of a stream that has begun, and gives its last event."""
    body = {"prompt": "Hi", "max_tokens": tokens, "stream": True}
    with server.http.stream("POST", "/v1/completions", json=body) as response:
        lines = filter(None, response.iter_lines())
        assert '"choices"' in next(lines)
        yield lambda: list(lines)[-1]


def test_sigterm_drains_a_second_one_cuts_that_short_and_no_child_stays(server):
    with started_stream(server, 8000) as end_of_long, started_stream(server, 40) as end_of_short:
        server.process.terminate()
        wait_until(lambda: server.http.get("/health").status_code == 503)
        assert server.post("/generate", {"inputs": "Hi"}).status_code == 503
        assert end_of_short() == "data: [DONE]"
        server.process.terminate()
        assert "the server shut down" in end_of_long()
    assert server.process.wait(120) == 0
    assert server.children
    wait_until(lambda: all(map(is_gone, server.children)))
    assert not re.findall(r"^ERROR (?:diglot|uvicorn):.*", server.log(), re.MULTILINE)


def test_a_killed_engine_ends_streams_in_errors_and_the_process_with_status_1(server):
    (core,) = engine_cores(server.children)
    with GrpcClient(server.grpc_address) as client, started_stream(server, 8000) as end:
        responses = client.stream("Hi", max_new_tokens=8000)
        next(responses)
        core.kill()
        assert '"error"' in end()
        assert "vLLM has stopped" in failure_of(lambda: list(responses)).details()
    assert server.process.wait(120) == 1
    assert "The engine died" in server.log()
    wait_until(lambda: all(map(is_gone, server.children)))


def test_sigterm_while_the_engine_starts_leaves_no_child(environment):
    command = [*DIGLOT, "serve", "--host=127.0.0.1", "--port=0", *ARGUMENTS]
    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(lambda: any(map(is_spawned, children_of(process))), 300)
            children = children_of(process)
        finally:
            process.terminate()
        assert process.wait(120) == 128 + signal.SIGINT
    wait_until(lambda: all(map(is_gone, children)))


def is_spawned(child):
    try:
        return any("spawn_main" in word or "EngineCore" in word for word in child.cmdline())
    except psutil.NoSuchProcess:
        return False
