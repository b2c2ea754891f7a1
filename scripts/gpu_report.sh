#!/usr/bin/env bash
# Builds accrue, runs its tests, compute-sanitizer, the checks of the stand-in's assumptions and the
# benchmarks on this machine's GPUs, and writes a report:
#
#     scripts/gpu_report.sh [report.md]
#
# In a bundle from scripts/bundle.sh it needs no network. It fails if any step does.
set -euo pipefail
report=$(realpath "${1:-gpu-report.md}")
cd "$(dirname "$0")/.."

build=build/gpu
flags=(-DACCRUE_CUDA=ON -DCMAKE_BUILD_TYPE=Release)
data=/usr/share/datasets/fashion-mnist
if [[ -d deps/usr ]]; then
  flags+=("-DCMAKE_PREFIX_PATH=$PWD/deps/usr" -DACCRUE_DOWNLOAD=OFF)
  data=$PWD/deps$data
fi
cmake -S . -B $build "${flags[@]}"
cmake --build $build --parallel "$(nproc)"

failed=()
echo "# accrue on $(date -u +%F), built with $(nvcc --version | grep -o 'release [0-9.]*')" >"$report"

# step <title> <command>... adds the command's output to the report.
step() {
  printf '\n## %s\n\n```text\n' "$1" | tee -a "$report"
  "${@:2}" 2>&1 | tee -a "$report" || failed+=("$1")
  echo '```' >>"$report"
}

# gtest <program> <filter> prints failures, each skip with its reason, and the totals.
gtest() {
  "${runner[@]}" "$build/tests/$1" "--gtest_filter=$2" | grep -Ev '^\[( RUN| *OK|-*\])|^$'
}

step Devices $build/cli/accrue devices
mapfile -t cards < <($build/cli/accrue devices | sed -n '/refused/d; s/^\(cuda:[0-9]*\) .*capability.*/\1/p')
if ((${#cards[@]} == 0)); then
  echo "There is no GPU that accrue can use." >&2
  exit 1
fi
first=${cards[0]} last=${cards[-1]}
suite=(accumulate/accumulate_tests compat/compat_tests engine/engine_tests nn/nn_tests ops/op_tests train/train_tests io/io_tests
  cuda/cuda_tests)

runner=(env)
step "The stand-in's assumptions" gtest standin/tests/cuda_conformance '*'
for program in "${suite[@]}"; do
  runner=(env "ACCRUE_TEST_DEVICE=$first" ACCRUE_TEST_SEEDS=200)
  step "$program on $first" gtest "$program" '*'
  runner=(env "ACCRUE_TEST_DEVICE=$last" ACCRUE_TEST_STREAM=side ACCRUE_TEST_SEEDS=200)
  step "$program on a side stream of $last" gtest "$program" '-*Huge*'
done
runner=(env "ACCRUE_TEST_DEVICE=$first" ACCRUE_TEST_STALL=1)
step "Streams and devices" gtest streams/stream_tests 'StreamScenario.*'
step "Training on $last" $build/examples/fashion_mnist --device "$last" --data "$data" --min-accuracy 87

for tool in memcheck racecheck synccheck; do
  # Some tests make CUDA calls fail on purpose.
  runner=(env "ACCRUE_TEST_DEVICE=$last" compute-sanitizer "--tool=$tool" --error-exitcode=1
    --report-api-errors=no)
  step "compute-sanitizer $tool" gtest cuda/cuda_tests '-*Huge*'
  [[ $tool != memcheck ]] || step "compute-sanitizer $tool, operations" gtest ops/op_tests '-*Huge*'
done

step Benchmarks $build/cli/accrue bench --device "$last"
step "Warm and cold, inside and beyond the cache" \
  $build/cli/accrue bench --device "$last" --types f32 --size 2^20 2^28 --cache warm cold

if ((${#failed[@]})); then
  printf '\nFAILED: %s\n' "${failed[@]}" | tee -a "$report"
  exit 1
fi
printf '\nEvery step passed. Skipped tests are listed above, and did not run.\n' | tee -a "$report"
