#!/bin/sh
# Builds pvmap_interfaces into the given venv, which must have the extras `ros` and `services`.
set -eu
venv="$(realpath "$1")"
build="$(mktemp -d)"
trap 'rm -rf "$build"' EXIT
export PATH="$venv/bin:$PATH" AMENT_PREFIX_PATH="$venv"

# The wheels name include folders that exist only on the machine that built them.
sed -i 's|"/opt/python/.*"|""|' "$venv"/share/*/cmake/*generator_pyExport.cmake

echo "Building pvmap_interfaces, which takes about a minute. It needs g++ and python3-dev."
cmake -S "$(dirname "$0")/../ros/pvmap_interfaces" -B "$build" -Wno-author -Wno-deprecated \
    -DCMAKE_INSTALL_PREFIX="$venv" -DPython3_EXECUTABLE="$venv/bin/python" -DBUILD_TESTING=OFF \
    > /dev/null
cmake --build "$build" --target install --parallel "$(nproc)" > /dev/null
