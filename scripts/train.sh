#!/usr/bin/env bash
# Installs what is missing, builds the Fashion-MNIST example and runs it with the given flags.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/packages.sh"

if [[ -x $root/build/release/examples/fashion_mnist ]]; then
  build=$root/build/release # scripts/test.sh has done the work.
else
  # The CUDA back end is slow to build, so only a run that names it gets it.
  cuda=OFF
  [[ " $*" != *\ --device[\ =]cuda* ]] || cuda=AUTO
  build=$root/build/example
  install_example_packages
  cmake -S "$root" --preset example -DACCRUE_CUDA=$cuda >/dev/null
fi
cmake --build "$build" --target fashion_mnist
exec "$build/examples/fashion_mnist" "$@"
