# shellcheck shell=bash
# What .ci/run and .ci/full share: the environment, and a runner for named stages.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/packages.sh

jobs=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL=$jobs CTEST_PARALLEL_LEVEL=$jobs
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache

scratch=$(mktemp -d)
timings=()
failed=()
background=""

# With paths made relative, builds of one commit in different folders share their objects.
export CCACHE_BASEDIR=$PWD

print_summary() {
  [[ -z $background ]] || kill -- "-$background" 2>/dev/null || true
  rm -rf "$scratch"
  printf '\n'
  printf '%s\n' "${timings[@]}"
  printf '%-14s %5d s\n' total "$SECONDS"
  ((${#failed[@]} == 0)) || echo "FAILED: ${failed[*]}"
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
  status=0
  wait "$background" || status=$?
  background=""
  cat "$scratch/background.log"
}

# Sets `status`. A subshell that is tested with `if` or `||` would go on after a failed command.
run_stage() {
  set +e
  (
    set -e
    "stage_$1"
  )
  status=$?
  set -e
}

# run_stages "<all stages>" [<chosen stage>...] calls stage_<name> for each, after stage_packages,
# and goes on after one that fails.
# If $background_stage is the last of several, it starts early, and its time is what was left of it.
run_stages() {
  local all=$1 stage started status chosen=("${@:2}")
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
    started=$SECONDS
    if [[ -n $background && $stage == "${chosen[-1]}" ]]; then
      finish_background
    else
      run_stage "$stage"
    fi
    timings+=("$(printf '%-14s %5d s' "$stage" $((SECONDS - started)))")
    ((status == 0)) || failed+=("$stage")
    if [[ $stage == packages ]]; then
      ((status == 0)) || exit 1
      if [[ ${#chosen[@]} -gt 1 && ${chosen[-1]} == "${background_stage-}" ]]; then
        start_in_background "${chosen[-1]}"
      fi
    fi
  done
  ((${#failed[@]} == 0))
}

# Compilers, toolkits and PyTorch releases come from conda-forge, and are kept between runs.
cache=$(realpath --canonicalize-missing "${ACCRUE_CI_CACHE:-build}")
torch_cache=${ACCRUE_CI_TORCH_CACHE:-$cache/pytorch}
# shellcheck disable=SC2034 # The stages read it.
libtorch=$torch_cache/conda-2.13.0

need_micromamba() {
  command -v micromamba >/dev/null && return
  echo "This stage fetches packages with micromamba: see https://mamba.readthedocs.io" >&2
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

# check_races <release>... installs accrue-torch from a wheel in each, and runs its tests there.
check_races() {
  XDG_CACHE_HOME=$scratch matrix --versions "$@" --command "
    pip wheel --quiet --wheel-dir wheels ./compat && pip install --quiet wheels/*.whl &&
    pytest --tb=short --ignore tests/compat/races/libraries tests/compat/races"
}

# Tracked files, and new ones that git does not ignore.
files() {
  git ls-files -z --cached --others --exclude-standard -- "$@"
}

configure() {
  cmake --preset "$@" -DACCRUE_WERROR=ON --log-level=WARNING
}

# The first release that skips system headers, which halves its time.
clang_tidy=clang-tidy-22

# run_tidy <build folder> <flag>... reads each .cpp file of that build, alone or in a unity file.
run_tidy() {
  local log=$scratch/tidy.log started='clang-tidy.* -quiet' count
  # Only the default Clang has an omp.h, and libstdc++ 12 calls what it has deprecated.
  local flags=("-idirafter$(clang++ -print-resource-dir)/include" -Wno-deprecated-declarations)
  if ! "run-$clang_tidy" -quiet -j "$jobs" "${flags[@]/#/-extra-arg=}" -p "$@" \
    '/Unity/.*\.cxx$' "^(?!$PWD/build/).*\.cpp$" &>"$log"; then
    grep --invert-match -e "$started" -e 'warnings\? generated' "$log"
    return 1
  fi
  count=$(grep --count "$started" "$log")
  echo "clang-tidy read $count translation units."
}

build_and_test() {
  configure "$1"
  cmake --build --preset "$1"
  ctest --preset "$1"
}

# check_project <source folder> <build folder> <cmake flag>... builds it and runs its tests.
check_project() {
  cmake -S "$1" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -B "${@:2}"
  cmake --build "$2"
  ctest --test-dir "$2" --output-on-failure --no-tests=error
}

check_consumer() {
  check_project tests/consumer "$@"
}
