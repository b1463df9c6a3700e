"""The servers that the clients call. The old clients' environment is handed their URLs."""

import os

import pytest

from tests.clients.samples import FAULTY_URL_VARIABLE, URL_VARIABLE

collect_ignore = [] if URL_VARIABLE in os.environ else ["old"]


@pytest.fixture(scope="session")
def server():
    from tests.clients.servers import real_server

    with real_server() as client:
        yield client


@pytest.fixture(scope="session")
def faulty_server():
    from tests.clients.servers import faulty_server

    with faulty_server() as client:
        yield client


@pytest.fixture(scope="session")
def url(request):
    return os.environ.get(URL_VARIABLE) or request.getfixturevalue("server").url


@pytest.fixture(scope="session")
def faulty_url(request):
    """Needs `KEY`. The model that a request names decides how it goes wrong."""
    return os.environ.get(FAULTY_URL_VARIABLE) or request.getfixturevalue("faulty_server").url
