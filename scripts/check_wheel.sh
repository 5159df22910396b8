#!/bin/sh
# Builds the wheel, and runs its demo away from the checkout, on the libraries of the given Python.
set -eu
python="$(pwd)/$1"
models="$(pwd)/models"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

mkdir "$work/source"
git ls-files -z | tar --null -T - -cf - | tar -xf - -C "$work/source"
cd "$work"
"$python" -m pip wheel --quiet --no-deps ./source
"$python" -m pip install --quiet --no-deps --target site ./*.whl
rm -r source
export PYTHONPATH="$work/site"
"$python" -c 'import os, pvmap; assert os.path.samefile(pvmap.__path__[0], "site/pvmap")'
diff -r site/pvmap/models "$models"
"$python" -m pvmap demo
grep -q '"notes": \[\]' pvmap_demo/report.json  # without the probe, up would be a guess
"$python" -m pvmap refine pvmap_demo
