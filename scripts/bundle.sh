#!/usr/bin/env bash
# Packs the source with its dependencies, for a GPU machine that has no network:
#
#     scripts/bundle.sh [accrue-bundle.tar.xz]
#
# The dependencies are this system's Debian or Ubuntu packages, so that machine needs the same
# processor family and a system that is no older. It also needs a compiler, CMake and the CUDA Toolkit.
set -euo pipefail
bundle=$(realpath "${1:-accrue-bundle.tar.xz}")
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/accrue/deps" "$work/packages"
git ls-files -z | tar --null --files-from=- --create | tar --extract -C "$work/accrue"

packages=(libeigen3-dev libhwy-dev libgtest-dev libgmock-dev libcli11-dev
  nlohmann-json3-dev libdlpack-dev zlib1g-dev zlib1g libjs-chart.js dataset-fashion-mnist)
# The run-time package's name differs between releases.
mapfile -t -O "${#packages[@]}" packages < <(apt-cache depends libhwy-dev |
  sed -n 's/^ *Depends: \(libhwy.*\)/\1/p')
(cd "$work/packages" && apt-get download -qq "${packages[@]}")
for package in "$work"/packages/*.deb; do dpkg-deb --extract "$package" "$work/accrue/deps"; done
rm -rf "$work/accrue/deps/usr/share/doc"

XZ_OPT=-1 tar --create --xz --file "$bundle" -C "$work" accrue
echo "Wrote $bundle ($(du -m "$bundle" | cut -f1) MB). Unpack it, and run accrue/scripts/gpu_report.sh."
