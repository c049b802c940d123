"""A scikit-learn estimator. Only this module needs that package."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .api.fit import fit
from .problem.arrays import NamedMatrix
from .problem.parameters import signature_of, takes_table

__all__ = ["CurveRegressor"]


def _read_weights(given: Any, y: np.ndarray) -> np.ndarray:
    weights = np.full(y.shape, given) if np.isscalar(given) else given
    weights = check_array(weights, ensure_2d=False, dtype=float, ensure_non_negative=True, input_name="sample_weight")
    if weights.shape != y.shape:
        raise ValueError(f"sample_weight has shape {weights.shape} but y has shape {y.shape}")
    if not weights.any():
        raise ValueError("every sample weight is zero; there is nothing to fit")
    return np.asarray(weights)


class CurveRegressor(RegressorMixin, BaseEstimator):
    """`fastfit.fit` for pipelines, cross-validation and grid searches.

    One column of ``X`` reaches the model as ``x``, and several as a tuple of predictors. `models.linear` takes any
    number, and names its coefficients after those of a data frame.

    Parameters
    ----------
    model : callable
        ``model(x, *params)``.
    p0, loss, bounds, fixed, tied, priors, scale, tuning, quantile, ridge, lasso, penalize, method, jac, tol, \
max_iter, threads, seed, rescue
        As for `fastfit.fit`.

    Attributes
    ----------
    result_ : Result
        With the errors, intervals and bands.
    params_ : ndarray
    n_iter_ : int
        The solver's steps. A direct solve is one.

    Examples
    --------
    >>> import fastfit as ff
    >>> from fastfit.sklearn import CurveRegressor
    >>> regressor = CurveRegressor(ff.models.power_law).fit([[1], [2], [3], [4]], [2.1, 7.9, 18.1, 32.0])
    >>> regressor.params_.round(1), regressor.predict([[5]]).round()
    (array([2., 2.]), array([50.]))
    """

    def __init__(
        self,
        model: Callable[..., Any],
        p0: Any = None,
        loss: str = "squared",
        *,
        bounds: Any = None,
        fixed: Any = None,
        tied: Any = None,
        priors: Any = None,
        scale: float | None = None,
        tuning: float | None = None,
        quantile: float | None = None,
        ridge: float | str | None = None,
        lasso: float | str | None = None,
        penalize: Any = None,
        method: str = "auto",
        jac: Any = None,
        tol: float | None = None,
        max_iter: int | None = None,
        threads: int | None = None,
        seed: int = 0,
        rescue: bool = True,
    ) -> None:
        self.model, self.p0, self.loss = model, p0, loss
        self.bounds, self.fixed, self.tied, self.priors = bounds, fixed, tied, priors
        self.scale, self.tuning, self.quantile = scale, tuning, quantile
        self.ridge, self.lasso, self.penalize = ridge, lasso, penalize
        self.method, self.jac, self.tol, self.max_iter = method, jac, tol, max_iter
        self.threads, self.seed, self.rescue = threads, seed, rescue

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        tags.regressor_tags.poor_score = not takes_table(self.model)  # a given curve cannot follow any data
        return tags

    def _as_x(self, X: Any) -> Any:
        if not takes_table(self.model):
            return X[:, 0] if X.shape[1] == 1 else tuple(X.T)
        if hasattr(self, "feature_names_in_"):
            X = X.view(NamedMatrix)
            X.columns = tuple(self.feature_names_in_)
        return X

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A weight is a relative 1/sigma², and a point of weight zero is left out."""
        signature_of(self.model)  # which refuses what is no function
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        options = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        if sample_weight is not None:
            if self.loss == "poisson":
                raise ValueError("loss='poisson' takes the errors from the counts; leave out sample_weight")
            weights = _read_weights(sample_weight, y)
            X, y = X[weights > 0], y[weights > 0]
            options |= {"sigma": weights[weights > 0] ** -0.5, "absolute_sigma": False}
        self.result_ = fit(options.pop("model"), self._as_x(X), y, **options)
        self.params_, self.n_iter_ = self.result_.params, max(self.result_.iterations, 1)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The fitted curve at each row of ``X``."""
        check_is_fitted(self, "result_")
        return self.result_.predict(self._as_x(validate_data(self, X, dtype=float, reset=False)))
