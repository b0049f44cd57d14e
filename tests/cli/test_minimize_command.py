import json
import subprocess
import sys

import pytest


def run(*args):
    code = "from adaptfit.cli.main import main; main()"
    return subprocess.run(
        [sys.executable, "-c", code, "minimize", *args], capture_output=True, text=True
    )


def answer(*args):
    done = run(*args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_local_from_a_start_with_half_a_range():
    found = answer("(x^2 - 1)^2 + y", "--start", "x=-2", "y=3", "--within", "y=-1:")
    assert found["params"] == pytest.approx({"x": -1, "y": -1})
    assert (found["method"], found["active"]) == ("bfgs", ["y >= -1"])


def test_global_maximum():
    found = answer("x + abs(sin(32*x))", "--within", "x=0:pi", "--maximize")
    assert found["value"] == pytest.approx(4.092993589)


@pytest.mark.parametrize("box", [(), ("--within", "x=-2:2,y=-2:2", "--budget", "1e3")])
def test_constraints_a_leading_minus_and_a_report(box, tmp_path):
    page = tmp_path / "best.html"
    found = answer("-x*y", "--subject-to", "x + y = 1", "-x >= -0.4", "--report", str(page), *box)
    assert found["x"] == pytest.approx([0.4, 0.6])
    assert found["multipliers"]["ineq"] == pytest.approx([0.2])
    assert "<img" in page.read_text()


def test_a_descent_method_in_any_spelling_keeps_a_box_as_bounds():
    done = run("x^2", "--within", "x=1:2", "--method", "Conjugate_Gradient")
    assert done.returncode == 0
    assert "conjugate-gradient" in done.stdout


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["x^3"], 1, "unbounded"),
        (["x", "--subject-to", "x^2 = -1"], 1, "infeasible"),
        (["x^2", "--start", "z=1"], 2, "z=1"),
        (["x^2", "--within", "x=3"], 2, "LOW:HIGH"),
        (["x^2", "--subject-to", "x + 1"], 2, "needs ="),
    ],
)
def test_failures_take_one_line(args, code, words):
    done = run(*args)
    assert done.returncode == code
    assert words in done.stderr
    assert done.stderr.count("\n") == 1
