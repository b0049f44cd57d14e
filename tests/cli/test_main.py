import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile

from adaptfit.cli.main import COMMANDS
from adaptfit.cli.output import to_json
from tests.cli.running import adaptfit

PROGRAM = [sys.executable, "-m", "adaptfit.cli"]


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).standard_normal(200)
    np.savetxt("in.csv", np.c_[x, x[::-1], 2 * x], delimiter=",", header="a,b,c", comments="")
    return tmp_path / "in.csv"


def test_help_loads_no_numerical_library():
    script = (
        "import sys; from adaptfit.cli.main import run, COMMANDS\n"
        "assert not any(run([*c, '--help']) for c in [[], *([c] for c in COMMANDS)])\n"
        "assert not {'numba', 'numpy', 'scipy', 'matplotlib'} & set(sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stderr
    assert all(f"Usage: adaptfit {command}" in shown.stdout for command in COMMANDS)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("identfy in.csv", "no command 'identfy'"),
        ("identify", "Missing argument"),
        ("identify lost.csv", "does not exist"),
        ("identify in.csv --tap 3", "--taps"),
        ("identify in.csv --taps many", "not a valid integer"),
        ("identify in.csv", "choose with --input and --output; in.csv has 1 'a', 2 'b', 3 'c'"),
        ("identify in.csv --input a --output z", "no column 'z'"),
        ("identify in.csv --input a --output 1", "both --input and --output"),
        ("identify in.csv --input a --output c --taps 0", "taps must be"),
        ("identify in.csv --input a --output c --taps 1000000000", "taps"),
        ("identify in.csv --input a --output c --method best", "least-squares"),
        ("identify in.csv --input a --output c --report ./in.csv", "is an input"),
        ("identify in.csv --input a --output c --save x --report x", "same name"),
        ("identify in.csv --input a --output c --save lost/x", "folder lost does not exist"),
        ("identify in.csv --separator ;;", "separator must be"),
        ("identify in.csv --encoding klingon", "klingon"),
        ("apply in.csv in.csv", "not saved by adaptfit"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(record, line, cause):
    before = record.read_bytes()
    code, out, err = adaptfit(*line.split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert (os.listdir(), record.read_bytes()) == (["in.csv"], before)


@pytest.mark.parametrize(
    "line",
    [
        "in.csv --input a b --output c",
        "in.csv --input a --input 2 --output c",
        "in.csv --output c --input 1-2",
        "--input a b --output c in.csv",
        "--output c --input a,b in.csv",
    ],
)
def test_ways_to_list_columns(record, line):
    assert adaptfit("identify", "--json", *line.split()).json["input"] == ["a", "b"]


def test_json_is_strict():
    value = {"a": np.array([1, np.inf]), "b": (np.float32("nan"), 1 + 2j, np.True_)}
    assert to_json(value) == {"a": [1, None], "b": [None, {"real": 1, "imag": 2}, True]}


# A command with two small kernels, since the real ones take seconds to compile.
SMALL_COMMAND = """
import click
from adaptfit.cli import apply_command, main
from adaptfit.core.compiler import kernel

@kernel
def double(x):
    return 2 * x

apply_command.command = click.Command("apply", callback=lambda: (double(1), double(1.5)))
main.main()
"""


def test_only_a_first_run_says_that_it_compiles(record):
    (record.parent / "small.py").write_text(SMALL_COMMAND)
    line = [sys.executable, "small.py", "apply"]
    environment = os.environ | {"ADAPTFIT_CACHE": str(record.parent / "cache")}
    first, second = (
        subprocess.run(line, env=environment, capture_output=True, text=True, check=True).stderr
        for _ in range(2)
    )
    assert (first, second) == ("adaptfit: compiling, first run only\n", "")


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_partial_file(record, sent):
    adaptfit("identify", record, "--input", "a", "--output", "c", "--save", "model")
    soundfile.write("long.wav", np.zeros(30_000_000, np.int16), 48_000)
    before = set(os.listdir())
    process = subprocess.Popen(
        [*PROGRAM, "apply", "model", "long.wav", "-o", "out.flac"],
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job would hand down SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while set(os.listdir()) == before and process.poll() is None:
        time.sleep(0.002)
    process.send_signal(sent)
    assert process.communicate()[1].endswith("adaptfit: interrupted\n")
    assert (process.returncode, set(os.listdir())) == (130, before)


DEAF_COMMAND = """
import click, signal, time
from adaptfit.cli import apply_command, main
from adaptfit.io.atomic import replacing

def deaf():
    with replacing("out") as partial:
        partial.touch()
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            time.sleep(100)

apply_command.command = click.Command("apply", callback=deaf)
main.main()
"""


def test_a_command_that_does_not_unwind_is_ended(record):
    line = [sys.executable, "-c", DEAF_COMMAND, "apply"]
    ended = subprocess.run(line, capture_output=True, text=True, timeout=90)
    assert (ended.returncode, ended.stderr) == (130, "adaptfit: interrupted\n")
    assert os.listdir() == ["in.csv"]
