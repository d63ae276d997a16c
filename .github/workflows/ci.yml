name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint-types-tests:
    name: ${{ matrix.jax }} on Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", jax: "jax==0.10.2"}
          - {python: "3.15", jax: "jax"}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # uv cannot install from a shallow clone.
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Run the checks, in full on main
        env:
          JAX_REQUIREMENT: ${{ matrix.jax }}
          UV_CONSTRAINT: ${{ runner.temp }}/constraints.txt
          MODE: ${{ github.event_name == 'push' && '--full' || '' }}
        run: |
          echo "$JAX_REQUIREMENT" >"$UV_CONSTRAINT"
          bash .ci/run "$MODE"
