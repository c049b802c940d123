"""The numerics, compiled by Numba. The folders are imported only when their machine code is not in the cache."""
