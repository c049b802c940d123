"""One fit of Dask arrays: the passes run on the workers, and the solver here."""
