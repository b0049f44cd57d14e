"""The time-domain filters through `process`, at default regularisation, on one core."""

import cmsisdsp
import numpy as np
import padasip
import pydaptivefiltering
from scipy.stats import gmean

import adaptfit as af
from benchmarks import baseline
from benchmarks.timing import print_table, race

PEER_SAMPLES = 500


def signals(samples, dtype=np.float64):
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, samples))
    if np.dtype(dtype).kind == "c":
        x = (x + 1j * rng.standard_normal(samples)) / np.sqrt(2)
    d = np.convolve(x, rng.standard_normal(16) / 4)[:samples] + 0.03 * noise
    return x.astype(dtype), d.astype(dtype)


def padasip_runner(name, taps, setting):
    x, d = signals(PEER_SAMPLES + taps - 1)
    rows = padasip.input_from_history(x, taps)
    make = getattr(padasip.filters, f"Filter{name}")
    return lambda: make(taps, mu=setting, w="zeros").run(d[taps - 1 :], rows)


def cmsis_runner(name, x, d, taps, step):
    stem = "arm_lms_norm" if name == "NLMS" else "arm_lms"
    instance = getattr(cmsisdsp, f"{stem}_instance_f32")()
    weights, state = np.zeros(taps, np.float32), np.zeros(taps + len(x) - 1, np.float32)
    getattr(cmsisdsp, f"{stem}_init_f32")(instance, taps, weights, state, step)
    error = np.zeros_like(d)
    return lambda: getattr(cmsisdsp, f"{stem}_f32")(instance, x, d, error)


def against_c(name, dtype, sizes):
    rows = []
    for taps in sizes:
        samples = min(100_000, int(4e8 / taps**2 if name == "RLS" else 4e7 / taps))
        setting = {"LMS": 0.2 / taps, "NLMS": 0.5, "RLS": 0.999}[name]
        x, d = signals(samples, dtype)
        ours = getattr(af, name)(taps, setting)
        c = baseline.runner(name.lower(), x, d, taps, setting)
        times = np.array(race(lambda ours=ours, x=x, d=d: ours.process(x, d), c, seconds=0.15))
        if dtype == np.float32:
            peer = cmsis_runner(name, x[:5000], d[:5000], taps, setting), 5000
        else:
            peer = padasip_runner(name, taps, setting), PEER_SAMPLES
        peer_time = race(peer[0], seconds=0, rounds=1)[0] / peer[1]
        rows.append([taps, *(times / samples * 1e9), times[1] / times[0], peer_time * 1e9])
    rows.append(["geometric mean", "", "", gmean([row[3] for row in rows]), ""])
    peer_name = "cmsisdsp" if dtype == np.float32 else "padasip"
    title = f"{name}, {np.dtype(dtype)}: ns a sample"
    print_table(title, ["taps", "adaptfit", "C", "ratio", peer_name], rows)


def many_outputs():
    x, d = signals(20_000)
    wide = d[:, None] + np.random.default_rng(1).standard_normal((len(d), 64))
    one, many = af.RLS(64), af.RLS(64)
    times = np.array(race(lambda: one.process(x, d), lambda: many.process(x, wide))) / len(x) * 1e9
    header = ["1 output", "64 outputs", "time ratio"]
    print_table("RLS, 64 taps: ns a sample", header, [[*times, times[1] / times[0]]])


def one_sample_a_call(name, taps, setting):
    x, d = signals(1000 + taps)
    blocks = [(x[k : k + 1], d[k : k + 1]) for k in range(1000)]
    rows = [(d[k + taps - 1], x[k : k + taps]) for k in range(1000)]
    ours = getattr(af, name)(taps, setting)
    peer = getattr(padasip.filters, f"Filter{name}")(taps, mu=setting, w="zeros")
    times = race(lambda: [ours.process(*b) for b in blocks], lambda: [peer.adapt(*r) for r in rows])
    return [name, taps, times[0] * 1e6, times[1] * 1e6, times[1] / times[0]]


def other_filter(label, ours, dtype, multiplications, peer):
    x, d = signals(20_000, dtype)
    runners = lambda: ours.process(x, d), lambda: peer.optimize(x[:300], d[:300])
    times = np.array(race(*runners, seconds=0.1)) / [len(x), 300] * 1e9
    return [label, np.dtype(dtype).name, multiplications, *times, times[1] / times[0]]


def other_filters(n=64):
    pdf, order = pydaptivefiltering, n - 1
    newton = pdf.LMSNewton(order, 0.001, np.eye(n), 0.001)
    dct, dft = (make(order, 1e-3, 0.01, 1.0, 0.002) for make in (pdf.TDomainDCT, pdf.TDomainDFT))
    cases = [
        ("LMS", af.LMS(n), complex, 8 * n, pdf.LMS(order, 0.002)),
        ("NLMS", af.NLMS(n), np.complex64, 8 * n, pdf.NLMS(order, 0.5)),
        ("RLS", af.RLS(n), complex, 8 * n * n, pdf.RLS(order, 1.0, 0.999)),
        ("LMS, leaky", af.LMS(n, leakage=1e-4), float, 4 * n, pdf.LMS(order, 0.002)),
        ("LMSNewton", af.LMSNewton(n), float, 2 * n * n, newton),
        ("LMSNewton, known R", af.LMSNewton(n, 0.1, np.eye(n)), float, n * n, newton),
        (
            "AffineProjection",
            af.AffineProjection(n),
            float,
            9 * n,
            pdf.AffineProjection(order, 0.2, 1e-3, 3),
        ),
        ("TransformLMS, DCT", af.TransformLMS(n), float, 20 * n, dct),
        ("TransformLMS, DFT", af.TransformLMS(n, transform="dft"), complex, 50 * n, dft),
    ]
    header = ["filter", "type", "real multiplications", "adaptfit", "pydaptivefiltering", "ratio"]
    print_table(f"{n} taps: ns a sample", header, [other_filter(*case) for case in cases])


def main():
    for name in ("LMS", "NLMS"):
        for dtype in (np.float32, np.float64):
            against_c(name, dtype, (16, 50, 128, 256, 1000, 4096))
    against_c("RLS", np.float64, (16, 32, 64, 100, 256))
    many_outputs()
    cases = [("LMS", 16, 0.01), ("LMS", 1024, 1e-4), ("NLMS", 16, 0.5), ("RLS", 16, 0.999)]
    header = ["filter", "taps", "adaptfit", "padasip's adapt", "ratio"]
    print_table("One sample a call: ns", header, [one_sample_a_call(*case) for case in cases])
    other_filters()
