"""`load`."""

from __future__ import annotations

import os
from typing import Any

from ..results.joint_result import JointResult
from ..results.result import Result


def load(path: str | os.PathLike[str], model: Any = None, *, x: Any = None) -> Result:
    """Read a result that `Result.save` wrote. The file holds no code, and nothing in it is run.

    Parameters
    ----------
    path : str or path
    model : callable, optional
        The function that was fitted, without any ties. Curves and bands need it. For a joint fit, a dict or a list of
        the terms' models, or the terms themselves.
    x : optional
        The x of the fit. It is needed only if the file cannot hold it and the model cannot do without it.

    Returns
    -------
    Result

    Raises
    ------
    ValueError
        If the file is truncated, damaged, of another kind or of a later version; or if the model no longer gives the
        fitted curve.

    Examples
    --------
    >>> import tempfile, fastfit as ff
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8]).save(f"{folder}/line.json")
    ...     result = ff.load(f"{folder}/line.json", ff.models.line)
    >>> round(result["slope"], 2), float(result.predict(1.5).round(2))
    (1.94, 4.0)
    """
    from ..storage.attaching import attach_model
    from ..storage.saved_estimate import Saved, SavedJoint
    from ..storage.schema import read_record
    from ..storage.sealed_json import Unreadable, unsealed

    content = unsealed(path := os.fsdecode(path))
    try:
        record = read_record(content)
        saved = SavedJoint(record) if record["terms"] else Saved(record)
    except (ValueError, TypeError, RecursionError) as error:
        raise Unreadable(path, f"it is damaged, as its contents are not those of a result ({error})") from None
    if model is not None:
        attach_model(saved, model, x)
    elif x is not None:
        raise ValueError("x serves to check the model; give that too")
    return JointResult(saved, bool(record["keyed"])) if isinstance(saved, SavedJoint) else Result(saved)
