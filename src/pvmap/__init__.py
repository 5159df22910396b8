"""Dense semantic mapping from an RGB-D camera."""

import os
import sys

# Our matrices are small, and idle BLAS threads would spin on the cores that the network needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Kernels are otherwise cached beside their source, where NumPy 1 would fail on those of NumPy 2.
if sys.prefix != sys.base_prefix:
    os.environ.setdefault("NUMBA_CACHE_DIR", f"{sys.prefix}/var/cache/numba")
