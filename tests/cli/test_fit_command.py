import json

import numpy as np
import pandas as pd
import pytest

import adaptfit as af
from tests.cli.running import adaptfit

DECAY = "y = a*exp(-t/tau) + c"
T = np.linspace(0, 8, 25)
Y = 3 * np.exp(-T / 2) + 1 + 0.02 * np.random.default_rng(0).normal(size=25)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = {"T (s)": T, "Y [mV]": Y, "error": 0.02 + 0 * T, "note": "fine"}
    pd.DataFrame(table).to_csv("decay.csv", index=False)
    return tmp_path


def test_names_come_from_the_header_and_are_printed(folder):
    outcome = adaptfit("fit", "decay.csv", DECAY, "--report", "fit.html", "-o", "fit.csv")
    assert "Columns: y = Y [mV], t = T (s). Parameters: a, tau, c." in outcome.out
    assert "<img" in (folder / "fit.html").read_text()
    expected = af.fit(DECAY, {"t": T, "y": Y})
    (row,) = pd.read_csv("fit.csv").itertuples()
    assert (row.tau, row.tau_stderr) == pytest.approx(
        (expected.params["tau"], expected.stderr["tau"])
    )


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("--start a=1 tau=2*pi,c=-1", {}),
        ("--bounds tau=:1.5 a=0:", {"bounds": {"tau": (None, 1.5)}}),
        ("--fixed c=1", {"fixed": {"c": 1}}),
        ("--sigma error --absolute-sigma", {"sigma": 0.02, "absolute_sigma": True}),
        ("--sigma 0.5 --absolute-sigma", {"sigma": 0.5, "absolute_sigma": True}),
        ("--sigma error*sqrt(y)", {"sigma": np.sqrt(Y)}),
        ("--loss huber --loss-scale 0.01", {"loss": "huber", "loss_scale": 0.01}),
        ("--loss poisson", {"loss": "poisson"}),
        ("--ridge 0.1 --method marquardt", {"ridge": 0.1}),
        ("--subject-to a+c=4.1", {"eq": ["a + c = 4.1"]}),
    ],
)
def test_options_mean_what_the_keywords_do(words, options):
    printed = adaptfit("fit", "decay.csv", DECAY, "--json", *words.split()).json
    expected = af.fit(DECAY, {"t": T, "y": Y}, **options)
    assert printed["params"] == pytest.approx(expected.params, rel=1e-6)
    assert printed["stderr"] == pytest.approx(expected.stderr, rel=1e-5)


@pytest.mark.parametrize("name", ["Misra1a", "Nelson", "Thurber"])
def test_nist_files_as_published(data, name):
    (problem,) = (
        p for p in json.loads((data / "nist/problems.json").read_text()) if p["name"] == name
    )
    formula = ("log(y) = " if problem.get("log_y") else "y = ") + problem["formula"]
    printed = adaptfit("fit", data / f"nist/{name}.dat", formula, "--json").json
    assert list(printed["params"].values()) == pytest.approx(problem["certified"], rel=1e-6)


def test_two_bare_columns_are_x_and_y_and_a_lone_spare_column_is_y():
    np.savetxt("bare.txt", np.c_[T, Y])
    np.savetxt("named.txt", np.c_[Y, T], header="volts t", comments="")
    for file, formula in ("bare.txt", DECAY), ("named.txt", "a*exp(-t/tau) + c"):
        assert adaptfit("fit", file, formula, "--json").json["params"]["tau"] == pytest.approx(
            2, 0.02
        )


def test_a_start_makes_a_name_a_parameter():
    printed = adaptfit("fit", "decay.csv", "y = error*t + b", "--start", "error=1", "--json").json
    assert printed["params"]["error"] == pytest.approx(np.polyfit(T, Y, 1)[0])


def test_undetermined_errors_are_null_and_profiles_come_on_request():
    assert adaptfit("fit", "decay.csv", "y = a*b*t", "--json").json["stderr"]["a"] is None
    low, high = adaptfit("fit", "decay.csv", DECAY, "--profile", "--json").json["profile"]["tau"]
    assert 1.9 < low < 2 < high < 2.1


def test_a_gap_is_refused_by_line_or_counted(folder):
    (folder / "gap.csv").write_text("x,y\n1,2\n2,\n3,6\n4,8.1\n")
    assert "line 3" in adaptfit("fit", "gap.csv", "y = a*x").err
    assert adaptfit("fit", "gap.csv", "y = a*x", "--missing", "skip", "--json").json["dropped"] == 1


def test_no_answer_exits_with_1_and_writes_no_result(folder):
    words = [
        "--start",
        "a=9",
        "tau=40",
        "c=0",
        "--max-iterations",
        "1",
        "-o",
        "fit.csv",
        "--report",
        "fit.html",
    ]
    outcome = adaptfit("fit", "decay.csv", DECAY, *words)
    assert (outcome.code, (folder / "fit.csv").exists()) == (1, False)
    assert "NOT CONVERGED" in outcome.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["y = a*epx(x)"], "did you mean exp"),
        (["y = a*u"], "uses no column"),
        (["z = a*x"], "no column 'z'"),
        (["y = a + b*x + c*x^2 + d*x^3"], "3 points cannot determine 4"),
        (["y = a*x", "--start", "q=1"], "cannot use --start q=1"),
        (["y = a*x", "--bounds", "a=1"], "LOW:HIGH"),
        (["y = a*x", "--sigma", "sqrt(y)"], "line 4 (index 2): sigma is 0"),
        (["y = a*x", "--sigma", "sqrt(y)", "--by", "x"], "--loss poisson"),
        (["log(y) = a*x"], "line 4 (index 2): log(y) is -inf"),
        (["y = a*x", "--axis", "0"], "does not apply to a table"),
    ],
)
def test_bad_input_gets_one_line(folder, words, message):
    (folder / "few.csv").write_text("x,y\n1,4\n2,1\n3,0\n")
    outcome = adaptfit("fit", "few.csv", *words)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


def test_groups_of_unequal_size_agree_with_single_fits():
    random, groups = np.random.default_rng(1), []
    for well, size, tau in ("B2", 7, 1), ("007", 400, 3), ("$x$", 30, 0.5), ("short", 2, 1):
        t = np.linspace(0, 4 * tau, size)
        y = 3 * np.exp(-t / tau) + random.normal(1, 0.02, size)
        groups.append(pd.DataFrame({"well": well, "t": t, "y": y}))
    table = pd.concat(groups).sample(frac=1, random_state=0)
    table.to_csv("plate.csv", index=False)
    words = [
        "--by",
        "well",
        "-o",
        "wells.csv",
        "--report",
        "wells.html",
        "--save",
        "wells.adaptfit",
    ]
    outcome = adaptfit("fit", "plate.csv", DECAY, *words)
    assert "too few points" in outcome.out
    written = pd.read_csv("wells.csv", dtype={"well": str}).set_index("well")
    assert list(written.index) == list(table.well.unique())
    assert af.load("wells.adaptfit").groups == {"well": list(written.index)}
    assert written.status["short"] == "too_few_points"
    for group in groups[:3]:
        single, row = af.fit(DECAY, group), written.loc[group.well[0]]
        assert row.points == len(group)
        assert row.tau == pytest.approx(single.params["tau"], abs=0.01 * single.stderr["tau"])
        assert row.tau_stderr == pytest.approx(single.stderr["tau"], rel=0.01)


@pytest.mark.parametrize(
    ("axis", "words"),
    [(-1, "--at t=0:8"), (0, "--at t=times.txt"), (1, f"--axis 1 --at t={','.join(map(str, T))}")],
    ids=["span", "file", "list"],
)
def test_a_stack_gives_maps(axis, words):
    tau = np.linspace(1, 3, 20).reshape(4, 5)
    np.save("stack.npy", np.moveaxis(3 * np.exp(-T / tau[..., None]) + 1, -1, axis).astype("f4"))
    np.save("mask.npy", tau > 1)
    np.savetxt("times.txt", T)
    outcome = adaptfit(
        "fit", "stack.npy", DECAY, *words.split(), "--mask", "mask.npy", "-o", "maps.npz"
    )
    assert outcome.code == 0, outcome.err
    np.testing.assert_allclose(
        np.load("maps.npz")["tau"], np.where(tau > 1, tau, np.nan), rtol=1e-4
    )


def test_a_stack_with_a_transformed_left_side_as_a_table_and_a_report(folder):
    rate = np.arange(6).reshape(2, 3) / 10
    np.save("stack.npy", np.exp(1 - rate[..., None] * np.arange(9)))
    adaptfit("fit", "stack.npy", "log(y) = a - k*x", "-o", "maps.csv", "--report", "maps.html")
    table = pd.read_csv("maps.csv")
    np.testing.assert_allclose(table.k, rate[table.axis0, table.axis1], atol=1e-9)
    assert "<img" in (folder / "maps.html").read_text()
