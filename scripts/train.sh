#!/usr/bin/env bash
# Installs what is missing, builds the Fashion-MNIST example and runs it with the given flags.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/packages.sh"

install_build_packages
cmake -S "$root" --preset release >/dev/null
cmake --build "$root/build/release" --target fashion_mnist
exec "$root/build/release/examples/fashion_mnist" "$@"
