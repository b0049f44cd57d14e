import os

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

import adaptfit as af
from adaptfit.tasks.identification.system import METHODS
from tests.cli.running import adaptfit

PATH = np.array([0, 0, 0, 0.5, -0.3, 0.2])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plant(name="plant.csv", seed=0, header="time (s),flow (l/s),temp (K)"):
    rng = np.random.default_rng(seed)
    flow = rng.standard_normal(3000)
    clean = 300 + lfilter(PATH, 1, flow)
    rows = np.c_[np.arange(3000) / 50, flow, clean + 0.01 * rng.standard_normal(3000)]
    np.savetxt(name, rows, delimiter=",", header=header, comments="")
    return flow, clean


def test_a_table_with_no_settings():
    plant()
    model = adaptfit("identify", "plant.csv", "--json").json
    assert (model["input"], model["output"], model["rate"]) == (["flow (l/s)"], "temp (K)", 50)
    np.testing.assert_allclose(np.pad(model["weights"], (model["delay"], 9))[:6], PATH, atol=0.002)
    assert model["offset"] == pytest.approx(300, abs=0.01)
    assert model["residual_db"] == pytest.approx(10 * np.log10(1e-4 / 0.38), abs=0.5)


@pytest.mark.parametrize("method", METHODS)
def test_the_help_names_every_method(method):
    assert method in adaptfit("identify", "--help").out


def test_an_adaptive_method():
    plant()
    model = adaptfit("identify", "plant.csv", "--method", "nlms", "--taps", 8, "--json").json
    assert (model["method"], model["taps"]) == ("nlms", 8)
    assert model["residual_db"] < -33


def test_no_answer_exits_1_and_saves_nothing():
    np.savetxt("noise.txt", np.random.default_rng(0).standard_normal((2000, 2)))
    code, out, err = adaptfit("identify", "noise.txt", "--save", "model")
    assert (code, os.listdir()) == (1, ["noise.txt"])
    assert "explains nothing" in out
    assert "model was not written" in err


@pytest.mark.parametrize(
    ("name", "line", "reference"),
    [
        ("dryer.dat", "--input 1 --output 2 --taps 32", -19.8),
        ("exchanger.dat", "--input 2 --output 3", -11.1),
        ("foetal_ecg.dat", "--input 7 8 9 --output 2 --taps 8", -7.4),
    ],
)
def test_real_records(data, name, line, reference):
    model = adaptfit("identify", data / "records" / name, *line.split(), "--json").json
    assert model["fitted_db"] < reference + 0.5


def test_compare():
    plant()
    race = adaptfit("compare", "plant.csv", "--taps", 8, "--method", "nlms", "rls", "--json").json
    floors = {entry["method"]: entry["floor_db"] for entry in race["entries"]}
    assert floors == pytest.approx(dict.fromkeys(["nlms", "rls"], -35.8), abs=1.5)


def test_apply_finds_its_columns_in_a_new_table():
    plant()
    adaptfit("identify", "plant.csv", "--save", "model")
    flow, clean = plant("new.csv", seed=1, header="t,Flow (l/s),Temp (K)")
    assert (
        adaptfit("apply", "model", "new.csv", "-o", "out.csv", "--json").json["residual_db"] < -35
    )
    written = af.read_table("out.csv")
    np.testing.assert_allclose(written["predicted"], clean, atol=0.005)
    np.testing.assert_array_equal(written["flow"], flow)
    printed = adaptfit("apply", "model", "new.csv", "--json").json["predicted"]
    np.testing.assert_array_equal(printed, written["predicted"])
    adaptfit("apply", "model", "new.csv", "-o", "out.csv", "--residual")
    np.testing.assert_allclose(af.read_table("out.csv")["residual"], written["temp"] - printed)


def test_apply_does_not_guess_among_other_columns():
    plant()
    adaptfit("identify", "plant.csv", "--save", "model")
    plant("new.csv", header="t,u,v")
    assert "1 input (flow (l/s)) with --input" in adaptfit("apply", "model", "new.csv").err
    assert adaptfit("apply", "model", "new.csv", "--input", "u").code == 0
    assert adaptfit("apply", "model", "new.csv", "--input", "u", "v").code == 2


def test_audio_in_two_files_of_unequal_length():
    played = np.random.default_rng(0).uniform(-0.5, 0.5, 150_000)
    heard = lfilter(PATH, 1, played)
    soundfile.write("played.wav", played, 8000, "PCM_24")
    soundfile.write("heard.wav", heard[:140_000], 8000)
    found = adaptfit("identify", "played.wav", "heard.wav", "--save", "model")
    assert "first 140,000 samples" in found.out
    assert adaptfit("apply", "model", "played.wav", "-o", "out.wav").code == 0
    assert soundfile.info("out.wav").subtype == "PCM_24"
    np.testing.assert_allclose(soundfile.read("out.wav")[0], heard, atol=1e-4)
    soundfile.write("heard.wav", heard, 16_000)
    assert "resample" in adaptfit("identify", "played.wav", "heard.wav").err
    assert "for 8,000 samples a second" in adaptfit("apply", "model", "heard.wav").err


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 1), (1, 2)])
def test_apply_runs_a_filter_with_its_weights_fixed(inputs, outputs):
    rng = np.random.default_rng(0)
    x, d = (rng.standard_normal((500, count)).squeeze() for count in (inputs, outputs))
    nlms = af.NLMS(4, delay=2)
    nlms.process(x, d)
    nlms.save("filter")
    np.save("x.npy", x)
    weights = np.pad(nlms.weights.reshape(4, inputs, outputs), ((2, 0), (0, 0), (0, 0)))
    columns = x.reshape(500, -1).T
    expected = [sum(map(lfilter, w, [1] * inputs, columns)) for w in weights.T]
    predicted = adaptfit("apply", "filter", "x.npy", "--json").json["predicted"]
    np.testing.assert_allclose(predicted, np.squeeze(expected).T, atol=1e-12)


def test_apply_runs_a_fitted_formula():
    t = np.linspace(0, 1, 20)
    af.fit("a*t + b*u", {"t": t, "u": t**2}, 2 * t - t**2).save("fit")
    np.savetxt("new.csv", [[3, 1], [5, 2]], delimiter=",", header="U (V),t (s)", comments="")
    assert adaptfit("apply", "fit", "new.csv", "--json").json["predicted"] == pytest.approx(
        [-1, -1]
    )
