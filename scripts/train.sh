#!/usr/bin/env bash
# Installs what is missing, builds the Fashion-MNIST example and runs it with the given flags.
set -euo pipefail
# shellcheck source=scripts/example.sh
source "$(dirname "$0")/example.sh"

configure_example "$*" dataset-fashion-mnist
cmake --build "$build" --target fashion_mnist
exec "$build/examples/fashion_mnist" "$@"
