#!/bin/sh
# Installs torch's CPU build with the tools in the given folder, unless there is an NVIDIA driver.
# PyPI has only the CUDA build, which cannot be imported without gigabytes of NVIDIA's libraries.
set -eu
bin=$1
torch="$(grep '^torch==' constraints.txt)"

if "$bin/python" -c "import ctypes; ctypes.CDLL('libcuda.so.1')" 2>/dev/null; then
    exit 0
fi

echo "There is no NVIDIA driver, so this installs torch's CPU build. See docs/install.md."
# First from a mirror or folder that pip is set up to use, and then from PyTorch's own index.
"$bin/pip" install --quiet --no-deps --no-compile "$torch+cpu" 2>/dev/null ||
    "$bin/uv" pip install --python "$bin/python" --no-deps --torch-backend cpu "$torch" ||
    echo "The CPU build could not be fetched. Going on with PyPI's, which works but is larger."
