import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from adaptfit.estimators import FormulaRegressor, PerceptronRegressor, RBFRegressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "regressor",
    [RBFRegressor(), PerceptronRegressor(), FormulaRegressor(), FormulaRegressor("a*x + b")],
    ids=repr,
)
def test_scikit_learn_accepts_it(regressor):
    check_estimator(regressor)


@pytest.mark.parametrize(
    "regressor",
    [RBFRegressor(), PerceptronRegressor(), FormulaRegressor("a*exp(-t/tau) + b*volts")],
    ids=repr,
)
def test_it_predicts_unseen_rows_in_any_units(regressor):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"T (s)": random.uniform(0, 4e-9, 300), "volts": random.normal(size=300)})
    y = 5e6 * np.exp(-frame["T (s)"] / 1e-9) + 3e5 * frame["volts"] + random.normal(0, 3e4, 300)
    assert cross_val_score(regressor, frame, y, cv=3).min() > 0.98


def test_a_formula_gives_its_parameters():
    x = np.random.default_rng(1).normal(size=(20, 2))
    regressor = FormulaRegressor("a*x2 + b", fixed={"b": 1}).fit(x, 3 * x[:, 1] + 1)
    assert regressor.params_ == pytest.approx({"a": 3, "b": 1})


def test_x_beside_numbered_columns():
    x = np.random.default_rng(1).normal(size=(20, 2))
    assert FormulaRegressor("a*x + b*x2").fit(x, x @ [2, 3]).params_ == pytest.approx(
        {"a": 2, "b": 3}
    )


@pytest.mark.parametrize("formula", ["a*x0 + b*x1", "a*x3", "a*t"])
def test_a_column_that_is_not_there_is_not_taken_for_a_parameter(formula):
    with pytest.raises(ValueError, match="x1 to x2"):
        FormulaRegressor(formula).fit(np.eye(5, 2), np.arange(5))
