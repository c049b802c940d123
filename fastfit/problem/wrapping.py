"""Models that are made of other functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from ..evaluate.tracing import identity
from .parameters import Signature, names_in_start, signature_of


class Wrapped:
    """A function ``f(x, *params)`` with names for its parameters.

    The function is built of `partial` objects, which pickle, and through which the tracer reaches the user's code.
    """

    fastfit_identity = 0  # a hash of what stays the same when such a model is made afresh

    def __init__(self, function: Callable[..., Any], names: tuple[str, ...], title: str, made_of: Any) -> None:
        self.__wrapped__, self.__name__ = function, title
        self.fastfit_signature, self.fastfit_identity = Signature(names, len(names), None), hash(made_of)

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in order."""
        return self.fastfit_signature.names

    @property
    def __signature__(self) -> inspect.Signature:
        first = "x"
        while first in self.names:
            first += "_"
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in (first, *self.names)])

    def __call__(self, x: Any, /, *params: Any, **named: Any) -> Any:
        if named or len(params) != len(self.names):
            params = self.__signature__.bind(x, *params, **named).args[1:]
        return self.__wrapped__(x, *params)


def title_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def unwrapped(model: Any) -> Any:
    """The caller's model, inside whatever a fit has wrapped it in."""
    while hasattr(model, "func") and not isinstance(model, partial):
        model = model.func
    return model


def _by_keyword(function: Callable[..., Any], keywords: tuple[str, ...], x: Any, *params: Any) -> Any:
    first = len(params) - len(keywords)
    return function(x, *params[:first], **dict(zip(keywords, params[first:], strict=True)))


def named_by_start(model: Any, p0: Any) -> Any:
    """The model, with the keys of a dict ``p0`` as the names of its ``*params`` or ``**params``."""
    if not (further := names_in_start(model, p0)):
        return model
    signature = signature_of(model)
    function = model if signature.rest else partial(_by_keyword, model, further)
    return Wrapped(function, signature.names + further, title_of(model), (Wrapped, identity(model)))
