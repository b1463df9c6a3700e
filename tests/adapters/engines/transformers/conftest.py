import pytest

from tests.adapters.engines.transformers.tiny import save_tiny


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    return save_tiny("llama", tmp_path_factory.mktemp("llama"))
