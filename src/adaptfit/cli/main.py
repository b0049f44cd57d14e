"""The `adaptfit` program: finds the command, and turns every failure into a line and a code."""

import gc
import importlib
import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Sequence

import click

from adaptfit.core.errors import ConvergenceError, DivergenceError
from adaptfit.io.atomic import remove_partial_files

COMMANDS = ("identify", "compare", "apply", "cancel", "fit", "minimize")
NO_ANSWER, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

_GRACE_SECONDS = 0.7
_INTERRUPTION_TOLD = threading.Event()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise click.UsageError(f"no command {cmd_name!r}; choose from {', '.join(COMMANDS)}")
        return importlib.import_module(f"adaptfit.cli.{cmd_name}_command").command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="adaptfit")
def program() -> None:
    """Fit models to measurements.

    The exit code is 2 for bad input, and 1 when no answer was reached.
    """


class _CompileNotice(logging.Handler):
    """Says once why the command is slow to start."""

    said = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.said:
            self.said = True
            _say("compiling, first run only")


def _say(message: object) -> None:
    click.echo("adaptfit: " + " ".join(str(message).splitlines()), err=True)


def _explain(error: BaseException) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return f"not enough memory. {error}" if isinstance(error, MemoryError) else str(error)


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    compiler, notice = logging.getLogger("adaptfit.compiler"), _CompileNotice()
    compiler.setLevel(logging.INFO)
    compiler.addHandler(notice)
    try:
        with program.make_context("adaptfit", list(arguments) or ["--help"]) as context:
            program.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except KeyboardInterrupt:
        _INTERRUPTION_TOLD.set()
        _say("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ConvergenceError, DivergenceError) as error:
        _say(error)
        return NO_ANSWER
    except (click.ClickException, ValueError, OSError, MemoryError) as error:
        _say(_explain(error))
        return BAD_INPUT
    finally:
        compiler.removeHandler(notice)
    return 0


def _stop_on_signal() -> None:
    """Make Ctrl-C and termination unwind, and end the process where that takes too long.

    A compiler or BLAS call hears nothing until it returns, and a ctypes callback swallows the
    KeyboardInterrupt.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.detach())

    def watch() -> None:
        listener.recv(1)
        time.sleep(_GRACE_SECONDS)
        remove_partial_files()
        if not _INTERRUPTION_TOLD.is_set():
            _say("interrupted")
        os._exit(INTERRUPTED)

    def hide_interruption(swallowed: "sys.UnraisableHookArgs") -> None:
        if swallowed.exc_type is not KeyboardInterrupt:
            sys.__unraisablehook__(swallowed)

    sys.unraisablehook = hide_interruption
    threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    _stop_on_signal()
    warnings.formatwarning = lambda message, *_, **__: f"adaptfit: warning: {message}\n"
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Importing Numba makes many lasting objects, which collections would only scan again.
    gc.set_threshold(100_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
