"""Finds LoRA adapters before vLLM starts, so that a bad one fails in a second."""

import json
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download

from diglot.schemas.engine import LoraAdapter
from diglot.schemas.errors import StartupError


@dataclass(frozen=True, slots=True)
class LocalAdapter:
    name: str
    folder: Path
    rank: int
    targets: tuple[str, ...] | str
    """The names of the modules that it changes, or a pattern for them."""

    @property
    def changes_head(self) -> bool:
        return "lm_head" in self.targets


def fetch_adapter(adapter: LoraAdapter) -> LocalAdapter:
    try:
        folder = _folder(adapter)
        config = json.loads((folder / "adapter_config.json").read_text())
        rank, targets = int(config["r"]), config["target_modules"]
        if not isinstance(targets, str):
            targets = tuple(path.rpartition(".")[2] for path in targets)
    except Exception as error:  # The hub's client raises from several libraries.
        raise StartupError(
            f"LoRA adapter {adapter.name!r}: {adapter.source!r} is not a folder or hub id with a "
            f"readable adapter_config.json ({type(error).__name__}); check --lora-adapters"
        ) from error
    return LocalAdapter(adapter.name, folder, rank, targets)


def _folder(adapter: LoraAdapter) -> Path:
    if Path(adapter.source).is_dir():
        return Path(adapter.source).resolve()
    return Path(
        snapshot_download(adapter.source, revision=adapter.revision, allow_patterns="adapter_*")
    )
