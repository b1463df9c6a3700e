"""TGI's launcher flags and their variables, read as ours or as vLLM's."""

import argparse
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from diglot.schemas.errors import StartupError

# TGI's names for our settings. Those that we share are here for their variables.
RENAMED = {"model_id": "model", "hostname": "host", "max_input_length": "max_input_tokens"}
SHARED = (
    "revision",
    "trust_remote_code",
    "dtype",
    "lora_adapters",
    "port",
    "api_key",
    "cors_allow_origin",
    "payload_limit",
    "graceful_termination_timeout",
    "max_total_tokens",
    "max_input_tokens",
    "max_concurrent_requests",
    "max_client_batch_size",
    "max_best_of",
    "max_top_n_tokens",
    "max_stop_sequences",
)
_SAGEMAKER = {
    "model_id": "HF_MODEL_ID",
    "revision": "HF_MODEL_REVISION",
    "num_shard": "SM_NUM_GPUS",
    "quantize": "HF_MODEL_QUANTIZE",
    "trust_remote_code": "HF_MODEL_TRUST_REMOTE_CODE",
}


def _as(flag: str) -> Callable[[str], list[str]]:
    return lambda value: [flag, value]


def _quantize(method: str) -> list[str]:
    if method in ("awq", "gptq", "marlin", "compressed-tensors"):
        return []  # vLLM reads these from the checkpoint, and then picks its fastest kernel.
    if method == "fp8":
        return ["--quantization", "fp8"]
    if method.startswith("bitsandbytes"):
        return ["--quantization", "bitsandbytes"]
    raise ValueError(f"vLLM has no {method} quantisation")


def _speculate(count: str) -> list[str]:
    config = {"method": "ngram", "num_speculative_tokens": int(count)}
    return ["--speculative-config", json.dumps(config)] if int(count) else []


def _cuda_graphs(sizes: str) -> list[str]:
    return ["--enforce-eager"] if sizes == "0" else ["--cudagraph-capture-sizes", *sizes.split(",")]


FOR_VLLM: dict[str, Callable[[str], list[str]]] = {
    "num_shard": _as("--tensor-parallel-size"),
    "quantize": _quantize,
    "kv_cache_dtype": lambda name: ["--kv-cache-dtype", name.removesuffix("fn")],
    "cuda_memory_fraction": _as("--gpu-memory-utilization"),
    "max_batch_prefill_tokens": _as("--max-num-batched-tokens"),
    "max_batch_size": _as("--max-num-seqs"),
    "speculate": _speculate,
    "cuda_graphs": _cuda_graphs,
    "otlp_endpoint": _as("--otlp-traces-endpoint"),
}

_SCHEDULER = "vLLM schedules its own batches"
_ROPE = "pass --hf-overrides to vLLM after --"
_WATERMARK = "the watermark has ratio 0.5 and bias 2"
_INTERNAL = "it is internal to TGI"
WITHOUT_COUNTERPART = {
    "sharded": "give --num-shard",
    "max_batch_total_tokens": _SCHEDULER,
    "waiting_served_ratio": _SCHEDULER,
    "max_waiting_tokens": _SCHEDULER,
    "validation_workers": "long prompts are tokenised in threads",
    "rope_scaling": _ROPE,
    "rope_factor": _ROPE,
    "watermark_gamma": _WATERMARK,
    "watermark_delta": _WATERMARK,
    "tokenizer_config_path": "give --chat-template",
    "huggingface_hub_cache": "set HF_HOME",
    "weights_cache_override": "give a folder as the model",
    "otlp_service_name": "set OTEL_SERVICE_NAME",
    "usage_stats": "Diglot reports no usage",
    "prometheus_port": "/metrics is on the HTTP port",
    "shard_uds_path": _INTERNAL,
    "master_addr": _INTERNAL,
    "master_port": _INTERNAL,
    "disable_custom_kernels": _INTERNAL,
    "disable_grammar_support": "grammars are always on",
    "enable_prefill_logprobs": "prefill logprobs are always on",
    "json_output": "request lines are always JSON",
}
_SWITCHES = (
    "disable_custom_kernels",
    "disable_grammar_support",
    "enable_prefill_logprobs",
    "json_output",
)
# Shells, containers and other programs set these for their own purposes.
_NOT_FROM_VARIABLES = ("hostname", "huggingface_hub_cache", "master_addr", "master_port")


@dataclass(slots=True)
class Translation:
    from_flags: dict[str, str] = field(default_factory=dict)
    from_variables: dict[str, str] = field(default_factory=dict)
    vllm_args: dict[str, list[str]] = field(default_factory=dict)
    """By the TGI flag that they stand for."""
    warnings: list[str] = field(default_factory=list)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_flags(parser: argparse.ArgumentParser) -> None:
    for name in (*RENAMED, *FOR_VLLM, *WITHOUT_COUNTERPART):
        if name in _SWITCHES:
            parser.add_argument(flag_of(name), action="store_true", help=argparse.SUPPRESS)
        else:
            parser.add_argument(flag_of(name), help=argparse.SUPPRESS)


def translate(flags: Mapping[str, str], environment: Mapping[str, str]) -> Translation:
    result = Translation()
    for name in (*RENAMED, *SHARED, *FOR_VLLM, *WITHOUT_COUNTERPART):
        is_flag = name in flags and name not in SHARED
        value = flags[name] if is_flag else _variable(name, environment)
        if not value:
            continue
        spelled = flag_of(name) if is_flag else name.upper()
        if name in WITHOUT_COUNTERPART:
            result.warnings.append(f"{spelled} has no effect: {WITHOUT_COUNTERPART[name]}")
        elif name in FOR_VLLM:
            try:
                result.vllm_args[spelled] = FOR_VLLM[name](value)
            except ValueError as error:
                raise StartupError(f"{spelled}: {error}") from error
        else:
            settings = result.from_flags if is_flag else result.from_variables
            settings[RENAMED.get(name, name)] = value
    return result


def _variable(name: str, environment: Mapping[str, str]) -> str | None:
    if name in _NOT_FROM_VARIABLES:
        return None
    return environment.get(name.upper()) or environment.get(_SAGEMAKER.get(name, ""))
