"""The RBF, perceptron and formula models behind scikit-learn's interface, with its keywords."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array
from adaptfit.core.names import match_names
from adaptfit.fitting.single import fit
from adaptfit.fitting.training import Perceptron
from adaptfit.models.bases import GaussianRBF
from adaptfit.models.formula import parse, split_equation

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Ridge, RidgeCV
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError as error:
    raise ImportError("these regressors need: pip install 'adaptfit[sklearn]'") from error


class _Regressor(RegressorMixin, BaseEstimator):
    def _training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        several = isinstance(self, MultiOutputMixin)
        return validate_data(
            self, X, y, dtype=float, y_numeric=True, multi_output=several, ensure_min_samples=2
        )

    def _new_data(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=float, reset=False)


def _seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


class RBFRegressor(MultiOutputMixin, _Regressor):
    """Gaussian bumps from `GaussianRBF.from_data`, weighted by ridge regression.

    With `ridge=None` leave-one-out validation chooses the penalty. Fitted: `basis_`, `linear_`.
    """

    def __init__(
        self,
        centres: int | ArrayLike = 50,
        *,
        overlap: float = 1.5,
        ridge: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.centres = centres
        self.overlap = overlap
        self.ridge = ridge
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, y = self._training_data(X, y)
        seed = _seed(self.random_state)
        self.basis_ = GaussianRBF.from_data(X, self.centres, overlap=self.overlap, seed=seed)
        linear = RidgeCV(np.logspace(-9, 2, 12)) if self.ridge is None else Ridge(self.ridge)
        self.linear_ = linear.fit(self.basis_(X), y)
        return self

    def predict(self, X: ArrayLike) -> Array:
        X = self._new_data(X)
        return self.linear_.predict(self.basis_(X))


class PerceptronRegressor(MultiOutputMixin, _Regressor):
    """A `Perceptron` with a linear output. Fitted: `perceptron_`, `n_iter_`."""

    def __init__(
        self,
        hidden: int | Sequence[int] = 8,
        *,
        activation: str = "tanh",
        method: str = "levenberg-marquardt",
        ridge: float | None = None,
        max_iter: int = 500,
        step: float | None = None,
        momentum: float = 0.9,
        random_state: Any = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.method = method
        self.ridge = ridge
        self.max_iter = max_iter
        self.step = step
        self.momentum = momentum
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, y = self._training_data(X, y)
        model = Perceptron(self.hidden, self.activation, "linear", seed=_seed(self.random_state))
        self.perceptron_ = model.fit(
            X,
            y,
            method=self.method,
            ridge=self.ridge,
            max_iterations=self.max_iter,
            step=self.step,
            momentum=self.momentum,
        )
        assert model.training is not None
        self.n_iter_ = max(1, model.training.iterations)
        if self.method != "samples" and not model.training.converged:
            warnings.warn(model.training.message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> Array:
        X = self._new_data(X)
        return self.perceptron_.predict(X)


class FormulaRegressor(_Regressor):
    """`adaptfit.fit` of a formula in a data frame's column names, or else in x1, x2, …

    The first column is also x. With no formula the model is linear in all columns.
    Fitted: `params_`, and the whole `FitResult` as `result_`.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        start: Mapping[str, float] | None = None,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        fixed: Mapping[str, float] | None = None,
        loss: str = "squares",
        ridge: float | None = None,
    ) -> None:
        self.formula = formula
        self.start = start
        self.bounds = bounds
        self.fixed = fixed
        self.loss = loss
        self.ridge = ridge

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, y = self._training_data(X, y)
        formula = self.formula or "b0" + "".join(f" + b{k}*x{k}" for k in range(1, X.shape[1] + 1))
        if split_equation(formula)[0] is not None:
            raise ValueError("give the formula's right side only, since predict returns y itself")
        self.columns_ = self._bind(parse(formula).names)
        options = {name: value for name, value in self.get_params().items() if name != "formula"}
        self.result_ = fit(formula, self._table(X), y, strict=False, **options)
        self.params_ = self.result_.params
        if not self.result_.converged:
            warnings.warn(self.result_.message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> Array:
        X = self._new_data(X)
        return self.result_.predict(self._table(X))

    def _bind(self, names: Sequence[str]) -> dict[str, int]:
        """The index of the column behind each variable of the formula."""
        headers = list(getattr(self, "feature_names_in_", ()))
        if self.formula and (found := match_names(names, headers)):
            return {name: headers.index(header) for name, header in found.items()}
        numbered = {name: int(name[1:]) - 1 for name in names if re.fullmatch(r"x\d+", name)}
        if "x" in names:  # x1 is then a parameter, such as a peak's place, and so are its like
            others = {} if "x1" in names else numbered
            return {"x": 0} | {name: k for name, k in others.items() if 0 < k < self.n_features_in_}
        if not numbered or not set(numbered.values()) <= set(range(self.n_features_in_)):
            raise ValueError(
                f"X has n_features = {self.n_features_in_}; the formula must call them by a data "
                f"frame's names, or x1 to x{self.n_features_in_}"
            )
        return numbered

    def _table(self, X: Array) -> dict[str, Array]:
        return {name: X[:, index] for name, index in self.columns_.items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = self.formula is not None  # it suits its own data only
        return tags
