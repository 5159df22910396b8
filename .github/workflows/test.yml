name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # The whole suite on a real distribution, so the edge nodes and launch files are tested too.
  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        distro: [jazzy, lyrical]
    steps:
      - uses: actions/checkout@v4
      - run: docker build --build-arg ROS_DISTRO=${{ matrix.distro }} --tag pvmap .
      - name: It starts offline
        run: docker run --rm --network none pvmap pvmap demo
      - name: Tests
        run: docker run --rm --shm-size 2g --workdir /ws/src/pvmap pvmap python -m pytest

  pip:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make services lint test check-wheel
