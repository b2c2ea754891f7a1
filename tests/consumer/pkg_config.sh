#!/usr/bin/env bash
# pkg_config.sh <prefix> <empty folder> builds and runs consumers of an installed accrue, with
# pkg-config and no CMake.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
PKG_CONFIG_PATH=$(dirname "$(find "$(realpath "$1")" -name accrue.pc)")
export PKG_CONFIG_PATH
mkdir -p "$2"
cd "$2"

# build <package> <compiler argument>...
build() {
  local flags
  read -ra flags <<<"$(pkg-config --cflags --libs "$1")"
  c++ -std=c++20 "${@:2}" "${flags[@]}" -Wl,-rpath,"$(pkg-config --variable=libdir accrue)"
}

build accrue -o consumer "$here/main.cpp" "$here/other_library.cpp"
./consumer >/dev/null
build accrue -o count_gpus "$here/count_gpus.cpp"

build accrue-torch -o port "$here/port.cpp"
./port

echo "-- the manual's plug-in exports one symbol, and a C program unloads it"
build accrue -o plugin.so -shared -fPIC "$here/plugin.cpp" -Wl,-z,defs,--version-script="$here/plugin.map"
[[ $(nm --dynamic --defined-only --format=just-symbols plugin.so) == plugin_train ]]
cc -fno-pie -no-pie -o plugin_host "$here/plugin_host.c" -ldl
./plugin_host "$PWD/plugin.so"
