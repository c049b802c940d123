"""Compiling and caching models, and running the kernels: on threads, in Python or on Dask."""
