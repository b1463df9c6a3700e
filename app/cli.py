"""The `diglot` command. It imports little, so that --help answers at once."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic import ValidationError

from diglot import __version__
from diglot.app import tgi_launcher
from diglot.app.settings import Settings
from diglot.app.tgi_launcher import Translation, flag_of
from diglot.schemas.errors import StartupError

_EPILOG = (
    "Every flag is also a variable: --max-best-of is DIGLOT_MAX_BEST_OF. What follows -- goes to "
    "vLLM. TGI's launcher flags and variables, such as --model-id and NUM_SHARD, work too."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StartupError(f"{message} (see diglot serve --help; vLLM's own flags go after --)")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        settings, translation = read_settings(sys.argv[1:] if argv is None else argv)
        from diglot.app.serve import serve

        return serve(settings, translation)
    except StartupError as error:
        print(f"diglot: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def read_settings(argv: Sequence[str]) -> tuple[Settings, Translation]:
    """Flags win over DIGLOT_* variables, and those over TGI's variables."""
    split = argv.index("--") if "--" in argv else len(argv)
    flags = vars(build_parser().parse_args(argv[:split]))
    if vllm_args := argv[split + 1 :]:
        flags["vllm_args"] = vllm_args
    if "lora_adapters" in flags:
        flags["lora_adapters"] = ",".join(flags["lora_adapters"])
    translation = tgi_launcher.translate(flags, os.environ)
    ours = {name: value for name, value in flags.items() if name in Settings.model_fields}
    for name in ours.keys() & translation.from_flags.keys():
        raise StartupError(f"{name.replace('_', ' ')} is given twice, under TGI's name and ours")
    fallbacks = {
        name: value
        for name, value in translation.from_variables.items()
        if not os.environ.get(f"DIGLOT_{name.upper()}")
    }
    try:
        return Settings(**(fallbacks | translation.from_flags | ours)), translation
    except ValidationError as error:
        problem = error.errors()[0]
        raise StartupError(f"{flag_of(str(problem['loc'][0]))}: {problem['msg']}") from error


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="diglot", description="One model for Hugging Face, OpenAI and gRPC.")
    parser.add_argument("--version", action="version", version=f"diglot {__version__}")
    serve = parser.add_subparsers(required=True, metavar="serve").add_parser(
        "serve",
        help="serve a model",
        usage="diglot serve [MODEL] [flags] [-- VLLM ARGS...]",
        epilog=_EPILOG,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for name, field in Settings.model_fields.items():
        if name == "model":
            serve.add_argument(name, metavar="MODEL", nargs="?", help=field.description)
        elif name != "vllm_args":
            serve.add_argument(flag_of(name), **_flag_options(name))
    tgi_launcher.add_flags(serve)
    return parser


def _flag_options(name: str) -> dict[str, Any]:
    field = Settings.model_fields[name]
    if field.annotation is bool:
        state = "on" if field.default else "off"
        return {"action": argparse.BooleanOptionalAction, "help": f"{field.description} ({state})"}
    if get_origin(field.annotation) is tuple:
        return {"action": "append", "metavar": "VALUE", "help": f"{field.description} (repeatable)"}
    default = "" if field.default is None else f" (default: {field.default})"
    is_choice = get_origin(field.annotation) is Literal
    values = {"choices": get_args(field.annotation)} if is_choice else {"metavar": "VALUE"}
    return {"help": f"{field.description}{default}", **values}
