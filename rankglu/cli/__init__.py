"""The `rankglu` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

from typer import Option

from rankglu.cli import (
    data,
    doctor,
    evaluate,
    fetch,
    learning,
    models,
    orders,
    rank,
    request,
    serve,
    withdraw,
)
from rankglu.cli.options import FROM_ENVIRONMENT, new_app
from rankglu.errors import HolidayError, RankGLUError
from rankglu.system.allocator import reuse_freed_memory
from rankglu.system.cores import BLAS_THREADS

CLOSED = 3  # an exit status of its own, so that a scheduler can tell a holiday from a refusal
EXTRAS = {  # and the modules that each brings
    "train": "lightgbm networkx onnx onnxscript ot safetensors scipy torch",
    "fetch": "baostock",
    "otel": "opentelemetry",
    "ray": "ray",
}

app = new_app("Ranks Chinese A-shares every trading day. Every option has a RANKGLU_* variable.")
for command in (
    serve.serve,
    rank.rank,
    withdraw.withdraw,
    orders.orders,
    request.request,
    fetch.fetch,
    data.check,
    data.features,
    doctor.doctor,
    learning.train,
    evaluate.evaluate,
    learning.import_checkpoint,
    learning.experiment,
):
    app.command(context_settings=FROM_ENVIRONMENT)(command)
app.add_typer(models.app, name="models")


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, Option("--version")] = False) -> None:
    if version:
        from importlib import metadata

        print(f"rankglu {metadata.version('rankglu')}")


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rankglu").setLevel(logging.INFO)
    reuse_freed_memory()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it searches every installed package
    os.environ.setdefault(BLAS_THREADS, "1")  # our matrices are small, and idle threads spin
    atexit.register(gc.freeze)  # or Python collects garbage in a process that is about to end
    try:
        app()
    except HolidayError as error:
        print(error, file=sys.stderr)
        sys.exit(CLOSED)
    except RankGLUError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        sys.exit(f"Error: {error.strerror or error}{place}.")
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if not (extra := next((e for e, has in EXTRAS.items() if package in has.split()), None)):
            raise
        sys.exit(f'Error: This needs the `{extra}` extra. In a checkout: pip install ".[{extra}]"')
