import pytest

from diglot.adapters.engines.vllm import lora
from diglot.schemas.engine import LoraAdapter
from diglot.schemas.errors import StartupError


def test_a_hub_adapter_is_fetched_at_its_revision(tmp_path, monkeypatch):
    (tmp_path / "adapter_config.json").write_text('{"r": 24, "target_modules": ["a.q_proj"]}')
    snapshots = {("org/tuned", "v2"): str(tmp_path)}
    monkeypatch.setattr(
        lora, "snapshot_download", lambda repo, revision, **_: snapshots[repo, revision]
    )
    fetched = lora.fetch_adapter(LoraAdapter("tuned", "org/tuned", "v2"))
    assert fetched == lora.LocalAdapter("tuned", tmp_path, 24, ("q_proj",))


@pytest.mark.parametrize("config", [None, "{", "{}", "[]"])
def test_a_folder_without_a_usable_config_fails_start_up(tmp_path, config):
    if config:
        (tmp_path / "adapter_config.json").write_text(config)
    with pytest.raises(StartupError, match=r"'tuned'.*--lora-adapters"):
        lora.fetch_adapter(LoraAdapter("tuned", str(tmp_path)))


def test_a_missing_folder_fails_start_up(tmp_path):
    with pytest.raises(StartupError, match="absent"):
        lora.fetch_adapter(LoraAdapter("tuned", str(tmp_path / "absent")))
