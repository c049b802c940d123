"""Judging a model, or the strength of a penalty, by points that its fit has not seen."""
