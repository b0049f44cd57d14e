import os
import tracemalloc

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

import adaptfit as af
from adaptfit.tasks.cancellation import recording
from adaptfit.tasks.candidates import FILTERS
from tests.cli.running import adaptfit
from tests.tasks.test_cancellation import RATE, db, heard, room, talk


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(samples=40_000):
    far, near = 0.2 * talk(1, samples), 0.2 * talk(2, samples)
    echo = 0.5 * heard(far, room(3), 240)
    soundfile.write("far.wav", far, RATE)
    soundfile.write("mic.wav", echo + near, RATE, "PCM_24")
    return far, echo, near


def leads():
    random = np.random.default_rng(0)
    wanted, motor = random.standard_normal((2, 3000))
    rows = np.c_[np.arange(3000) / 100, 20 + wanted + 5 * np.roll(motor, 3), wanted, motor]
    np.savetxt("leads.csv", rows, "%.5f", ";", header="t (s);probe;spare;motor", comments="")
    return wanted


def test_a_call_keeps_its_format_and_gets_a_report():
    _, echo, near = call()
    done = adaptfit(
        "cancel", "mic.wav", "--reference", "far.wav", "-o", "out.wav", "--report", "r.html"
    )
    assert done.code == 0
    assert all(words in done.out for words in ("240 samples (30.0 ms)", "0.0 ppm", "reduction"))
    info = soundfile.info("out.wav")
    assert (info.samplerate, info.subtype, info.frames) == (RATE, "PCM_24", 40_000)
    assert db(echo, soundfile.read("out.wav")[0] - near) > 40
    with open("r.html", encoding="utf-8") as page:
        assert "data:image" in page.read()


def test_a_reference_at_another_rate_and_length():
    far, echo, near = call()
    soundfile.write("far.flac", np.pad(resample_poly(far, 3, 1), (0, 999)), 3 * RATE)
    result = adaptfit(
        "cancel", "mic.wav", "--reference", "far.flac", "-o", "out.wav", "--json"
    ).json
    assert (result["delay"], result["rate"]) == (240, RATE)
    assert db(echo, soundfile.read("out.wav")[0] - near) > 35


def test_a_channel_of_the_same_file_is_kept():
    far, echo, near = call()
    soundfile.write("both.wav", np.c_[echo + near, far], RATE)
    assert adaptfit("cancel", "both.wav", "--reference", "2", "-o", "out.wav").code == 0
    cleaned = soundfile.read("out.wav")[0]
    np.testing.assert_array_equal(cleaned[:, 1], soundfile.read("both.wav")[0][:, 1])
    assert db(echo, cleaned[:, 0] - near) > 40


@pytest.mark.parametrize("method", ["auto", *FILTERS])
def test_a_table_keeps_its_other_columns(method):
    wanted = leads()
    options = "--signal", "probe", "--method", method, "--taps", 4, "--json"
    result = adaptfit("cancel", "leads.csv", "--reference", "motor", "-o", "out.csv", *options).json
    assert (result["columns"], result["delay"], result["taps"]) == (["probe"], 3, 4)
    before, after = af.read_table("leads.csv"), af.read_table("out.csv")
    for name in ("t (s)", "spare", "motor"):
        np.testing.assert_array_equal(after[name], before[name])
    assert np.std(after["probe"] - wanted) < (0.3 if method == "auto" else 1.2)
    assert after["probe"].mean() == pytest.approx(20, abs=0.2)


def test_an_unrelated_reference_gives_a_copy_and_says_why():
    leads()
    options = "--signal", "spare", "--report", "r.html"
    done = adaptfit("cancel", "leads.csv", "--reference", "motor", "-o", "out.csv", *options)
    assert (done.code, "unrelated" in done.out) == (0, True)
    np.testing.assert_array_equal(*(af.read_table(f)["spare"] for f in ("leads.csv", "out.csv")))


@pytest.mark.parametrize("hum", [["--hum"], ["--hum", "60"]])
def test_hum(hum):
    time, wanted = np.arange(5000) / 500, np.random.default_rng(0).normal(0, 0.1, 5000)
    rows = np.c_[time, wanted + np.sin(2 * np.pi * 60 * time)]
    np.savetxt("ecg.csv", rows, delimiter=",", header="time (s),lead", comments="")
    result = adaptfit("cancel", "ecg.csv", *hum, "-o", "out.csv", "--json").json
    assert result["frequency"] == pytest.approx(60, abs=0.01)
    assert np.std(af.read_table("out.csv")["lead"] - wanted) < 0.02


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "either --reference or --hum"),
        ("--reference motor --hum", "either --reference or --hum"),
        ("--hum --taps 8", "not with --hum"),
        ("--hum mains", "frequency in Hz"),
        ("--reference pump", "no column 'pump'"),
        ("--reference absent.wav", "does not exist"),
        ("--reference probe spare motor", "no column is left"),
        ("--reference motor --signal motor", "both cleaned and a reference"),
        ("--reference motor --taps 0", "taps must be"),
        ("--reference motor --method magic", "method must be"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(options, words):
    leads()
    done = adaptfit("cancel", "leads.csv", "-o", "out.csv", *options.split())
    assert (done.code, done.err.count("\n"), words in done.err) == (2, 1, True)
    assert os.listdir() == ["leads.csv"]


def test_the_reference_is_never_overwritten():
    call()
    assert adaptfit("cancel", "mic.wav", "--reference", "far.wav", "-o", "far.wav").code == 2


def test_memory_does_not_grow_with_the_recording(monkeypatch):
    monkeypatch.setattr(recording, "_SEGMENT", 50_000)
    peaks = []
    for samples in (100_000, 100_000, 1_000_000):
        call(samples)
        tracemalloc.start()
        assert adaptfit("cancel", "mic.wav", "--reference", "far.wav", "-o", "out.wav").code == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2_000_000


@pytest.mark.parametrize("options", ["", "--taps 8 --method rls"])
def test_the_foetal_record(data, options):
    path = data / "records/foetal_ecg.dat"
    done = adaptfit("cancel", path, "--reference", 7, 8, 9, "-o", "out.dat", *options.split())
    assert done.code == 0
    before, after = np.loadtxt(path), np.loadtxt("out.dat")
    np.testing.assert_array_equal(after[:, [0, 6, 7, 8]], before[:, [0, 6, 7, 8]])
    residual = 10 * np.log10(after[1250:, 1].var() / before[1250:, 1].var())
    assert residual == pytest.approx(-7.3, abs=0.5)
