# shellcheck shell=bash
# Chooses the build that an example runs from. train.sh and finetune.sh source this file.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
source "$root/scripts/packages.sh"

# configure_example "<the example's flags>" <package>... sets `build` to a configured folder.
# shellcheck disable=SC2034 # The scripts read it.
configure_example() {
  if [[ -x $root/build/release/examples/fashion_mnist ]]; then
    build=$root/build/release # scripts/test.sh has done the work.
    return
  fi
  # The CUDA back end is slow to build, so only a run that names it gets it.
  local cuda=OFF
  [[ " $1" != *\ --device[\ =]cuda* ]] || cuda=AUTO
  build=$root/build/example
  install_example_packages "${@:2}"
  cmake -S "$root" --preset example -DACCRUE_CUDA=$cuda >/dev/null
}
