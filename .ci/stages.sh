# shellcheck shell=bash
# What .ci/run and .ci/full share: the environment, and a runner for named stages.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/packages.sh

jobs=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL=$jobs CTEST_PARALLEL_LEVEL=$jobs
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache

scratch=$(mktemp -d)
timings=()
current_stage=""
background=""

# With paths made relative, builds of one commit in different folders share their objects.
export CCACHE_BASEDIR=$PWD

print_summary() {
  [[ -z $background ]] || kill -- "-$background" 2>/dev/null || true
  rm -rf "$scratch"
  printf '\n'
  printf '%s\n' "${timings[@]}"
  printf '%-12s %5d s\n' total "$SECONDS"
  [[ -z $current_stage ]] || echo "FAILED in stage $current_stage"
}

# Runs a stage on the cores that the others leave idle, as they do while they configure or download.
start_in_background() {
  set -m # Gives it a process group, by which to end it.
  (
    renice -n 19 -p "$BASHPID" >/dev/null
    "stage_$1"
  ) >"$scratch/background.log" 2>&1 </dev/null &
  background=$!
  set +m
}

finish_background() {
  local status=0
  wait "$background" || status=$?
  background=""
  cat "$scratch/background.log"
  return "$status"
}

# run_stages "<all stages>" [<chosen stage>...] calls stage_<name> for each, after stage_packages.
# If $background_stage is the last of several, it starts early, and its time is what was left of it.
run_stages() {
  local all=$1 stage started chosen=("${@:2}")
  trap print_summary EXIT
  ((${#chosen[@]})) || read -ra chosen <<<"$all"
  for stage in "${chosen[@]}"; do
    if [[ " $all " != *" $stage "* ]]; then
      echo "There is no stage '$stage'. The stages are: $all" >&2
      exit 2
    fi
  done
  for stage in packages "${chosen[@]}"; do
    printf '\n==== %s\n' "$stage"
    current_stage=$stage
    started=$SECONDS
    if [[ -n $background && $stage == "${chosen[-1]}" ]]; then
      finish_background
    else
      "stage_$stage"
    fi
    if [[ $stage == packages && ${#chosen[@]} -gt 1 && ${chosen[-1]} == "${background_stage-}" ]]; then
      start_in_background "${chosen[-1]}"
    fi
    timings+=("$(printf '%-12s %5d s' "$stage" $((SECONDS - started)))")
  done
  current_stage=""
}

# Real PyTorch releases come from conda-forge, and are kept between runs.
torch_cache=${ACCRUE_CI_TORCH_CACHE:-$PWD/build/pytorch}

need_micromamba() {
  command -v micromamba >/dev/null && return
  echo "This stage fetches PyTorch with micromamba: see https://mamba.readthedocs.io" >&2
  return 1
}

need_matrix() {
  need_micromamba
  configure release
  cmake --build --preset release --target accrue_cli
}

matrix() {
  build/release/cli/accrue compat matrix --cache "$torch_cache" "$@"
}

configure() {
  cmake --preset "$@" -DACCRUE_WERROR=ON --log-level=WARNING
}

# Configured apart from the release build, whose flags and precompiled headers are GCC's.
run_tidy() {
  configure clang -B build/tidy -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
  /usr/bin/python3 .ci/tidy.py build/tidy "$@"
}

build_and_test() {
  configure "$1"
  cmake --build --preset "$1"
  ctest --preset "$1"
}

# check_consumer <build folder> <cmake flag>... builds tests/consumer and runs its tests.
check_consumer() {
  cmake -S tests/consumer -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -B "$@"
  cmake --build "$1"
  ctest --test-dir "$1" --output-on-failure --no-tests=error
}
