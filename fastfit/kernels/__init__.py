"""The numerics, compiled by Numba.

`records` and `status` describe the memory that Python shares with the kernels, and do not import
Numba. The other modules are imported only when their machine code is not in the cache.
"""
