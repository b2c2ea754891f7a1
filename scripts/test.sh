#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Flags go to ctest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

install_build_packages
cmake --preset release
cmake --build --preset release
ctest --preset release --parallel "$(nproc)" "$@"
