"""scikit-learn regressors. They need the `sklearn` extra, so `adaptfit` does not import them."""

from adaptfit.estimators.regressors import FormulaRegressor, PerceptronRegressor, RBFRegressor

__all__ = ["FormulaRegressor", "PerceptronRegressor", "RBFRegressor"]
