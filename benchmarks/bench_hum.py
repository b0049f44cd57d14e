"""`remove_hum` beside SciPy's notch filters: the error on real ECGs, and the time."""

import numpy as np
from scipy.signal import resample_poly

import adaptfit as af
from benchmarks.hum_scenes import WANDERS, gain_over_notch, make_hum, notch
from benchmarks.timing import DATA, print_table, race


def quality():
    # This lead has faint 50 Hz hum of its own, which would count as error, so it gets 60 Hz.
    lead = np.loadtxt(DATA / "records/ecg_with_hum.csv", delimiter=",", skiprows=1)[:, 1]
    leads = np.loadtxt(DATA / "records/foetal_ecg.dat")[:, 1:]
    records = {
        "limb lead, 38 s, 1 kHz": (lead, 1000, 60),
        "the same at 360 Hz": (resample_poly(lead, 9, 25), 360, 60),
        "chest lead, 10 s, 250 Hz": (leads[:, 5], 250, 50),
        "8 leads, 10 s, 250 Hz": (leads, 250, 50),
    }
    for name, (ecg, rate, frequency) in records.items():
        for level in (0.1, 0.5, 3):
            gains = []
            for wander in WANDERS:
                hum = make_hum(len(ecg), rate, frequency, wander)
                noisy = ecg + level * np.multiply.outer(hum, ecg.std(axis=0))
                cleaned = af.remove_hum(noisy, rate=rate).cleaned
                gains.append(f"{gain_over_notch(cleaned, noisy, ecg, rate, frequency):.1f}")
            yield name, level, *gains


def speed():
    for seconds, rate, channels in (10, 500, 1), (60, 1000, 12), (600, 1000, 12), (60, 48_000, 2):
        noise = np.random.default_rng(0).normal(size=(seconds * rate, channels))
        noisy = noise + make_hum(len(noise), rate, 50, "mild")[:, None]
        ours, theirs = race(
            lambda x=noisy, rate=rate: af.remove_hum(x, rate=rate),
            lambda x=noisy, rate=rate: notch(x, rate, 50),
            rounds=1,
        )
        yield f"{seconds} s, {rate} Hz, {channels}", ours * 1e3, theirs * 1e3, theirs / ours


def main():
    if DATA.is_dir():
        header = ["record", "hum / signal", *WANDERS]
        print_table("Hum: dB less error than the best-tuned notches", header, quality())
    header = ["length, rate, channels", "remove_hum ms", "five notches ms", "speed ratio"]
    print_table("Hum: time", header, speed())
