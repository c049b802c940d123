"""Vector IR, object code and its cache. Only this folder touches Numba's and llvmlite's private names."""
