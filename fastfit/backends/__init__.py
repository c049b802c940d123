"""Where passes run: on the threads of this process, or on Dask."""
