# A tag such as v1.2.3 builds the sdist and the wheels, and attaches them to a draft release.
# The settings of cibuildwheel are in pyproject.toml.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz

  wheels:
    strategy:
      fail-fast: false
      matrix:
        # The Windows image has MinGW-w64's gcc on its PATH.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2022]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # This puts micromamba's own binary on the PATH. Homebrew may have to compile it on an Intel Mac.
      - if: runner.os == 'macOS'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: python -m pip install "cibuildwheel==4.4.0"
      - run: python -m cibuildwheel --output-dir dist
        env:
          CI: "" # or the tests would insist on every optional package
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.runner }}
          path: dist/*.whl

  release:
    if: github.ref_type == 'tag'
    needs: [sdist, wheels]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
