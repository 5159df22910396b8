"""Dense semantic mapping from an RGB-D camera."""

import os

# Our matrices are small, and idle BLAS threads would spin on the cores that the network needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
