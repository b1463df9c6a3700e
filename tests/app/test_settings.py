import pytest
from pydantic import ValidationError

from diglot.app.settings import Settings


def test_a_variable_holds_several_keys(monkeypatch):
    monkeypatch.setenv("DIGLOT_API_KEY", "first, second,\r\n")
    assert Settings().api_key == ("first", "second")


@pytest.mark.parametrize("keys", [",", " ", [""], ["first", "\n"]])
def test_an_empty_key_does_not_leave_the_server_open(keys):
    with pytest.raises(ValidationError, match="api_key"):
        Settings(api_key=keys)


def test_the_port_variable_of_a_kubernetes_service_is_ignored(monkeypatch):
    monkeypatch.setenv("DIGLOT_PORT", "tcp://192.0.2.1:80")
    assert Settings().port == 8000
