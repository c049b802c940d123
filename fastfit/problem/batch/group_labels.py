"""The labels that say which group each point belongs to, from a column of any package."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from ..arrays import has_items, is_pandas
from ..named_columns import Table, is_narwhals, lists_names
from ..quantities import unwrap


class Keys(NamedTuple):
    """Bytes for each row, which are equal only where the labels are. Equal labels may still differ in them."""

    data: np.ndarray  # an item for each row; or, with offsets, all their bytes
    offsets: np.ndarray | None = None


def _is_missing(label: Any) -> bool:
    if type(label) is tuple:
        return any(map(_is_missing, label))
    same = label == label  # pandas' NA does not even answer that
    return label is None or not (same is True or same is np.True_)


def _numbered(labels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The different labels in order, and the place of each label among them, or -1 if it is missing."""
    if labels.dtype.kind != "O":
        known, places = labels == labels, np.full(len(labels), -1)
        different, places[known] = np.unique(labels[known], return_inverse=True)
        return different, places
    items = labels.tolist()
    try:
        ordered = sorted(label for label in set(items) if type(label) is str or not _is_missing(label))
    except TypeError as error:
        raise TypeError(f"{name} holds labels that cannot be sorted together: {error}") from None
    numbers = dict(zip(ordered, range(len(ordered)), strict=True))
    return np.fromiter(ordered, object, len(ordered)), np.array([numbers.get(label, -1) for label in items], int)


class LabelColumn:
    """A NumPy array, which may be masked."""

    def __init__(self, values: Any, name: Any) -> None:
        self.values, self.name, self.title = values, name, "by" if name is None else f"by={name!r}"

    def __len__(self) -> int:
        return len(self.values)

    def keys(self) -> Keys:
        return Keys(np.ma.getdata(self.values))

    def mask(self) -> np.ndarray | None:
        return np.ma.getmaskarray(self.values) if np.ma.is_masked(self.values) else None

    def sorted_at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The different labels of those rows in order, and the place of each row's, or -1 if it has none."""
        return _numbered(np.ma.getdata(self.values)[rows], self.title)

    def _sorted(self, labels: np.ndarray, known: np.ndarray, ranks: Any) -> tuple[np.ndarray, np.ndarray]:
        """From the labels that are known, and their ranks if their kind has an order of its own."""
        places = np.full(len(known), -1)
        if ranks is None:
            different, places[known] = _numbered(labels, self.title)
            return different, places
        _, firsts, places[known] = np.unique(ranks, return_index=True, return_inverse=True)
        return labels[firsts], places


class ArrowText(LabelColumn):
    """Text in Arrow's layout, which is read where it lies. ``values`` are the column that it came from."""

    def __init__(self, values: Any, name: Any, text: Any) -> None:
        super().__init__(values, name)
        pyarrow = sys.modules["pyarrow"]
        if isinstance(text, pyarrow.ChunkedArray):
            text = text.chunk(0) if text.num_chunks == 1 else text.cast(pyarrow.large_string()).combine_chunks()
        self.text = text.cast(pyarrow.large_string())

    def keys(self) -> Keys:
        text = self.text
        if text.null_count:  # whose bytes may be any
            return _dictionary_keys(text)
        _, offsets, data = text.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
        return Keys(np.frombuffer(data or b"", np.uint8), offsets)

    def sorted_at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        import pyarrow.compute

        some = self.text.take(rows).dictionary_encode()
        order = pyarrow.compute.sort_indices(some.dictionary).to_numpy()  # UTF-8 sorts as Python's text does
        places = np.full(len(order) + 1, -1)
        places[order] = np.arange(len(order))
        return some.dictionary.take(order).to_numpy(zero_copy_only=False), places[_dictionary_keys(some).data]


def _dictionary_keys(array: Any) -> Keys:
    """For any Arrow array. Null is -1."""
    return Keys(array.dictionary_encode().indices.cast("int64").fill_null(-1).to_numpy())


class PandasLabels(LabelColumn):
    """Categories keep their own order, as in ``groupby``."""

    def keys(self) -> Keys:
        values = self.values.array
        if hasattr(values, "categories"):
            return Keys(values.codes)
        plain = isinstance(self.values.dtype, np.dtype) or values.dtype.type is str
        return Keys(np.asarray(values) if plain else values.factorize()[0])

    def sorted_at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        some = self.values.take(rows)
        some = some[known := ~np.asarray(some.isna())]
        return self._sorted(some.to_numpy(), known, getattr(some.array, "codes", None))


class NarwhalsLabels(LabelColumn):
    """So does polars' ``Enum``."""

    def keys(self) -> Keys:
        narwhals, series = sys.modules["narwhals"], self.values
        if (series.dtype.is_integer() or series.dtype.is_float()) and not series.null_count():
            return Keys(series.to_numpy())
        if not series.implementation.is_polars():
            return _dictionary_keys(series.to_arrow())
        if series.dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum):
            codes = (series.cast(narwhals.Categorical) if series.dtype == narwhals.String else series).to_native()
            return Keys(codes.to_physical().cast(int).fill_null(-1).to_numpy())
        return Keys(series.to_native().rank("dense").fill_null(0).to_numpy())

    def sorted_at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        some = self.values[rows]
        known = ~some.is_null().to_numpy()
        labels, ranks = some.drop_nulls().to_numpy(), None
        if some.dtype == sys.modules["narwhals"].Enum:
            order = {label: rank for rank, label in enumerate(some.dtype.categories)}
            ranks = [order[label] for label in labels]
        return self._sorted(labels, known, ranks)


def _of_pandas(labels: Any, name: Any) -> LabelColumn:
    series = labels if hasattr(labels, "iloc") else sys.modules["pandas"].Series(labels, copy=False)
    name = series.name if name is None else name
    if getattr(series.dtype, "storage", None) == "pyarrow" and series.dtype.type is str:
        return ArrowText(series, name, series.array.__arrow_array__())
    return PandasLabels(series, name)


def _of_narwhals(series: Any, name: Any) -> LabelColumn:
    name = name or series.name or None
    if "pyarrow" in sys.modules and series.dtype == sys.modules["narwhals"].String:
        return ArrowText(series, name, series.to_arrow())
    return NarwhalsLabels(series, name)


def _as_array(labels: Any) -> Any:
    if type(labels) in (list, tuple) and not {int, float, bool}.issuperset(map(type, labels)):
        items = np.fromiter(labels, object, len(labels))  # NumPy would make text of numbers, and rows of tuples
        return np.array(labels) if all(isinstance(item, np.number | np.datetime64) for item in labels) else items
    labels = labels if type(labels) is np.ndarray else unwrap(labels, "by")[0]  # which brings out any mask
    labels = labels if np.ma.isMaskedArray(labels) else np.asarray(labels)
    return labels.astype(object) if labels.dtype.kind == "T" else labels


def label_column(labels: Any, name: Any = None) -> LabelColumn:
    if type(labels).__module__.startswith(("polars.", "pyarrow.")):
        import narwhals

        is_one_chunk = hasattr(labels, "buffers")
        labels = sys.modules["pyarrow"].chunked_array([labels]) if is_one_chunk else labels
        labels = narwhals.from_native(labels, series_only=True)
    if is_narwhals(labels):
        return _of_narwhals(labels, name)
    if is_pandas(labels):
        return _of_pandas(labels, name)
    if (values := _as_array(labels)).ndim != 1:
        raise ValueError(f"by has shape {values.shape}; give one label for each point, or a list of such arrays")
    return LabelColumn(values, name)


def _lists_columns(by: Any, table: Table | None) -> bool:
    """And not the labels themselves, which may be text or tuples."""
    if lists_names(by):
        return table is not None and (by[0] in table.names or len(by) != table.rows)
    return type(by) in (list, tuple) and len(by) > 0 and has_items(by[0]) and type(by[0]) is not tuple


def read_labels(by: Any, table: Table | None) -> list[LabelColumn]:
    """``by`` is labels or the name of a column, a list of either, or a table of labels."""
    if isinstance(by, str) or (table is not None and table.is_name(by)):
        if table is None:
            raise TypeError(f"by names the column {by!r}, which needs its table as data; or pass the labels")
        return [label_column(table.native(by, "by"), by)]
    if hasattr(by, "columns") and not hasattr(by, "dtype"):
        table = Table(by)
        return [label_column(table.native(name, "by"), name) for name in table.names]
    if _lists_columns(by, table):
        return [column for item in by for column in read_labels(item, table)]
    return [label_column(by)]
