# shellcheck shell=bash
# Installs Debian and Ubuntu packages. The other scripts source this file.

# Succeeds if the package is installed.
have_package() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

# Installs those of the packages that are missing. With none missing it needs no root or network.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "No apt-get here, so nothing is installed. docs/building.md lists what is needed." >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    have_package "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing and there is no sudo. As root, run:" >&2
      echo "  apt-get update && apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  # One unreachable third-party source fails the update, though the others were refreshed.
  "${as_root[@]}" apt-get update -qq || echo "apt-get update failed; trying the lists at hand." >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}"
}

example_packages=(g++ cmake ninja-build ca-certificates libeigen3-dev libhwy-dev libcli11-dev
  libdlpack-dev nlohmann-json3-dev zlib1g-dev)

# Installs what the example preset builds with, and any packages that are named.
install_example_packages() {
  install_packages "${example_packages[@]}" "$@"
}

# Installs those, the example's data, and the rest of what the release preset builds with.
install_build_packages() {
  install_example_packages dataset-fashion-mnist libgmock-dev libgtest-dev libjs-chart.js
}
