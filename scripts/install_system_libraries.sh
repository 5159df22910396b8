#!/bin/sh
# Installs the Debian or Ubuntu packages that the wheels need, if any is missing.
set -eu
python=$1

"$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' || {
    echo "pvmap needs Python 3.11 to 3.14. Name one: make PYTHON=python3.12" >&2
    exit 1
}

missing=""
need() { # a library's file, and the package that holds it
    "$python" -c "import ctypes; ctypes.CDLL('$1')" 2>/dev/null || missing="$missing $2"
}
need libEGL.so.1 libegl1
need libGL.so.1 libgl1
need libX11.so.6 libx11-6
need libidn2.so.0 libidn2-0
need libudev.so.1 libudev1
need libusb-1.0.so.0 libusb-1.0-0
"$python" -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
[ -n "$missing" ] || exit 0

echo "Installing system packages:$missing"
sudo=sudo
[ "$(id -u)" != 0 ] || sudo=""
$sudo apt-get update
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $missing
