"""Tracing a NumPy function into a graph, differentiating it, and reading its structure.

`trace` calls the model on `traced_values`. They report to the tape in `tracer`, which expands each call by the rules in
`functions` into the primitives in `operations`. The tape's steps are a `Recipe`, from which `nodes` builds the graph.

A model that is more than plain arithmetic is traced again, as a copy with `stand_ins` for the functions in
`conversions`, on the `thorough_tape`. That follows `branches`, `loops` over the points, `positions` and `grids`.
"""
