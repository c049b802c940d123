"""Vector machine code for traced models, written with llvmlite, the LLVM layer of Numba."""
