import copy
import dataclasses
import functools
import importlib
import io
import json
import pkgutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import adaptfit as af
from adaptfit.core.blocks import ArraySource
from adaptfit.core.results import Storable
from adaptfit.io.archive import CLASSES
from adaptfit.tasks.application import Predictor
from adaptfit.tasks.group_fits import fit_groups

RNG = np.random.default_rng(0)
X, NOISE = RNG.standard_normal((2, 3000))
D = np.convolve(X, [0.5, -0.3, 0.2])[:3000] + 0.01 * NOISE
T = np.linspace(0, 5, 40)
Y = 3 * np.exp(-T / 2) + 0.01 * NOISE[:40]
FILTERS = [name for name, module in CLASSES.items() if module.startswith("adaptfit.filters.")]


def surface():
    return af.ErrorSurface.from_signals(X, D, taps=3)


MAKERS = {
    "Advice": lambda: af.advise(X, D, taps=4),
    "Application": lambda: Predictor(af.identify(X, D)).run(
        ArraySource("x", X), ArraySource("d", D)
    ),
    "Cancellation": lambda: af.cancel(D, reference=X, rate=1000),
    "Comparison": lambda: af.compare(X, D, taps=4, methods=["nlms"]),
    "ConstrainedOptimum": lambda: surface().solve(max_norm=0.1),
    "Ensemble": lambda: af.simulate(af.NLMS(3), [1, 0.5, 0.2], 200, runs=2, noise=0.01),
    "ErrorSurface": surface,
    "Evolution": lambda: af.evolve(np.sum, bits=8, population=10, generations=3, seed=0),
    "FitResult": lambda: af.fit("a*exp(-x/tau)", T, Y, start={"a": 1, "tau": 1}),
    "GaussianRBF": lambda: af.bases.GaussianRBF.from_data(T, 4),
    "GroupFits": lambda: fit_groups("a*x", {"x": T}, Y, {"half": ["a", "b"] * 20}),
    "HumRemoval": lambda: af.remove_hum(NOISE + np.sin(0.2 * np.pi * np.arange(3000)), rate=500),
    "Identification": lambda: af.identify(X, D + 1j * NOISE, past_outputs=1),
    "ManyFits": lambda: af.fit_many("a*exp(-x/tau)", T, [Y, 2 * Y], start={"a": 1, "tau": 1}),
    "Modes": lambda: surface().modes(0.1),
    "Perceptron": lambda: af.Perceptron(hidden=2).fit(T, Y),
    "Prediction": lambda: surface().predict(0.1),
    "Solution": lambda: af.minimize(lambda x: (x[0] - 1) ** 2 + x[1] ** 2, [0, 1]),
}


@functools.cache
def example(name):
    return MAKERS[name]()


def assert_same(loaded, original):
    if isinstance(original, af.Filter):
        assert type(loaded) is type(original)
        assert_same([loaded.settings, loaded.state], [original.settings, original.state])
    elif callable(original) and not isinstance(original, Storable):
        assert loaded is None
    elif dataclasses.is_dataclass(original):
        assert type(loaded) is type(original)
        for field in dataclasses.fields(original):
            assert_same(getattr(loaded, field.name), getattr(original, field.name))
    elif isinstance(original, dict):
        assert_same(list(loaded.items()), list(original.items()))
    elif isinstance(original, list | tuple):
        assert type(loaded) is type(original)
        for pair in zip(loaded, original, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(loaded, original, strict=isinstance(original, np.ndarray))


def test_every_class_that_offers_save_is_listed_and_tested():
    for module in pkgutil.walk_packages(af.__path__, "adaptfit."):
        if not any(part in module.name for part in (".cli", ".estimators", "cuda", "dask")):
            importlib.import_module(module.name)
    kinds = [Storable]
    for kind in kinds:
        kinds += [sub for sub in kind.__subclasses__() if sub.__module__.startswith("adaptfit.")]
    concrete = {kind.__name__ for kind in kinds if not kind.__subclasses__()}
    assert concrete <= {*MAKERS, *FILTERS} <= set(CLASSES)


@pytest.mark.parametrize("name", MAKERS)
def test_a_result_loads_as_it_was_saved(tmp_path, name):
    original = example(name)
    original.save(tmp_path / "saved")
    loaded = af.load(tmp_path / "saved")
    assert type(loaded).__name__ == name
    assert_same(loaded, original)
    if hasattr(original, "summary"):
        assert str(loaded) == str(original)
        assert loaded.plot().axes


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("seen", [0, 777])
def test_a_filter_carries_on_where_it_stopped(tmp_path, name, seen):
    original = getattr(af, name)(8, delay=1)
    original.process(X[:seen], D[:seen])
    original.save(tmp_path / "saved")
    carried_on = af.load(tmp_path / "saved").process(X[seen:], D[seen:])
    np.testing.assert_array_equal(carried_on, original.process(X[seen:], D[seen:]))


def test_a_fitted_formula_predicts_after_loading(tmp_path):
    example("FitResult").save(tmp_path / "saved")
    np.testing.assert_allclose(
        af.load(tmp_path / "saved").predict([0, 2]), [3, 3 / np.e], atol=0.02
    )


# Never write these files anew: they stand for what users have stored.
VERSION_1 = Path(__file__).parent / "version1"


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_of_version_1_carries_on(name):
    """Each was saved after the first 1,500 samples."""
    error = af.load(VERSION_1 / f"{name}.adaptfit").process(X[1500:1600], D[1500:1600])[1]
    assert np.abs(error).max() < 0.1


@pytest.mark.parametrize("name", MAKERS)
def test_a_result_of_version_1_opens_whole(name, tmp_path):
    loaded = af.load(VERSION_1 / f"{name}.adaptfit")
    loaded.save(tmp_path / "again")
    assert type(loaded).__name__ == name
    assert_same(af.load(tmp_path / "again"), loaded)
    assert str(loaded)


def test_models_of_version_1_predict():
    """These hold the system 0.5, −0.3, 0.2, and 3·exp(−x/2)."""
    impulse = np.r_[np.zeros(9), 1, np.zeros(3)]
    model, nlms = (af.load(VERSION_1 / f"{name}.adaptfit") for name in ("model", "NLMS"))
    for output in (model.predict(impulse), nlms.process(impulse, 0 * impulse, adapt=False)[0]):
        np.testing.assert_allclose(output[9:], [0.5, -0.3, 0.2, 0], atol=0.02)
    decay = af.load(VERSION_1 / "FitResult.adaptfit")
    assert decay.predict([2.0]) == pytest.approx([3 / np.e], abs=0.02)


def archive(path, content, version=1, **members):
    manifest = {"format": "adaptfit", "version": version, "columns": {}, "content": content}
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("manifest.json", json.dumps(manifest))
        for name, data in members.items():
            file.writestr(name, data)
    return path


def test_only_plain_data_and_listed_classes_load(tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]))
    for content, message in [
        ({"array": "a"}, "allow_pickle"),
        ({"object": "Path", "fields": {"dict": []}}, "unknown Path"),
        ({"object": "Identification", "fields": {"dict": []}}, "damaged"),
    ]:
        with pytest.raises(ValueError, match=message):
            af.load(archive(tmp_path / "odd", content, a=pickled.getvalue()))
    with pytest.raises(ValueError, match=r"version 2.* upgrade"):
        af.load(archive(tmp_path / "later", None, version=2))


def test_damage_is_refused(tmp_path):
    path = tmp_path / "saved"
    result = example("Identification")
    result.save(path)
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(result.weights.tobytes())] ^= 1
    for data in (whole[:-100], flipped, b""):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="damaged"):
            af.load(path)


def test_a_state_that_does_not_fit_its_filter_is_refused(tmp_path):
    nlms = af.NLMS(8)
    nlms.process(X, D)
    nlms.save(tmp_path / "saved")
    with zipfile.ZipFile(tmp_path / "saved") as file:
        members = {name: file.read(name) for name in file.namelist()}
    content = json.loads(members.pop("manifest.json"))["content"]
    longer = copy.deepcopy(content)
    longer["settings"]["dict"][0] = ["taps", 4000]
    assert af.load(archive(tmp_path / "same", content, **members)).taps == 8
    with pytest.raises(ValueError, match="damaged"):
        af.load(archive(tmp_path / "longer", longer, **members))


@pytest.mark.parametrize("place", [(-1, 0), (32, 0), (0, 10**6)])
def test_a_stored_index_out_of_range_is_refused(place):
    kalman = af.FrequencyKalman(64, block=32)
    kalman.process(X, D)
    with pytest.raises(ValueError, match="out of range"):
        kalman.restore(kalman.settings, kalman.state | {"place": np.array(place)})
