#!/usr/bin/env bash
# Builds accrue, tests it and times it on this machine's GPUs, and writes a report:
#
#     scripts/gpu_report.sh [--rehearse] [report.md] [<part>...]
#
# docs/cuda.md lists the parts, and by default all are run. Each is meant to take under 8 minutes on
# 16 cores, is stopped then (or after $PART_SECONDS), and replaces its own section of the report as it
# goes. PyTorch is that of $PYTHON, or else of python3.
#
# --rehearse runs everything under the stand-in for CUDA, at small sizes, and measures nothing.
# In a bundle from scripts/bundle.sh it needs no network. It fails if any step does.
set -euo pipefail
all_parts=(build conformance tests side-tests memcheck racecheck ranks gpt2 compiled steps accumulate)
report=gpu-report.md rehearse=false parts=()
for argument in "$@"; do
  if [[ $argument == --rehearse ]]; then
    rehearse=true
  elif [[ " ${all_parts[*]} " == *" $argument "* ]]; then
    parts+=("$argument")
  elif [[ $argument == *[./]* ]]; then
    report=$argument
  else
    echo "There is no part '$argument'. The parts are: ${all_parts[*]}" >&2
    exit 2
  fi
done
((${#parts[@]})) || parts=("${all_parts[@]}")
report=$(realpath "$report")
sections=${report%.md}-parts
mkdir -p "$sections"
cd "$(dirname "$0")/.."

build=build/gpu
flags=(-DACCRUE_CUDA=ON -DCMAKE_BUILD_TYPE=Release)
data=/usr/share/datasets/fashion-mnist
if [[ -d deps/usr ]]; then
  flags+=("-DCMAKE_PREFIX_PATH=$PWD/deps/usr" -DACCRUE_DOWNLOAD=OFF)
  data=$PWD/deps$data
fi
python=$(command -v "${PYTHON:-python3}" || true)
# pip installs an NCCL beside PyTorch.
nccl=$("$python" -c 'import nvidia.nccl as n; print(*n.__path__)' 2>/dev/null || true)
[[ -z $nccl ]] || flags+=("-DNCCL_ROOT=${NCCL_ROOT:-$nccl}")
limit=${PART_SECONDS:-480} seeds=200 tests='*' training=(--min-accuracy 87) model=() size=256MiB large=(2^20 2^28)
stall=(ACCRUE_TEST_STALL=1)
if $rehearse; then
  build=build/release flags=(--preset release) stall=()
  limit=${PART_SECONDS:-3600} seeds=2 tests='-*Huge*' training=(--max-steps 1) model=(--width 64 --tokens 8) size=1000 large=(1000)
fi
suite=(accumulate/accumulate_tests compat/compat_tests engine/engine_tests nn/nn_tests ops/op_tests
  train/train_tests io/io_tests cuda/cuda_tests)

write_report() {
  {
    echo "# accrue on $(date -u +%F), built with $(nvcc --version | grep -o 'release [0-9.]*')"
    ! $rehearse || printf '\nThis is a rehearsal under the stand-in. Nothing was measured.\n'
    for each in "${all_parts[@]}"; do
      [[ ! -f $sections/$each.md ]] || cat "$sections/$each.md"
    done
  } >"$report"
}

# step <title> <command>... adds the command's output to the part's section.
failed=() left_out=()
step() {
  printf '\n## %s\n\n```text\n' "$1" | tee -a "$section"
  if ! "${@:2}" 2>&1 | tee -a "$section"; then
    failed+=("$1")
    echo "FAILED" | tee -a "$section"
  fi
  echo '```' >>"$section"
  write_report
}

# skip <title> <reason>
skip() {
  step "$1" echo "Not run: $2."
  left_out+=("$1")
}

# in_time <command>... stops it when the part's time is up.
in_time() {
  local left=$((started + limit - SECONDS))
  timeout --verbose --kill-after=5 $((left > 0 ? left : 1)) "$@"
}

# gtest <program> <filter> <prefix>... prints failures, each skip with its reason, and the totals.
gtest() {
  in_time env "GTEST_FILTER=$2" "${@:3}" "$build/tests/$1" | grep -Ev '^\[( RUN| *OK|-*\])|^$'
}

find_cards() {
  ! $rehearse || export LD_LIBRARY_PATH=$PWD/$build/tests/standin/lib
  mapfile -t cards < <($build/cli/accrue devices |
    sed -n '/refused/d; s/^\(cuda:[0-9]*\) .*capability.*/\1/p')
  if ((${#cards[@]} == 0)); then
    echo "There is no GPU that accrue can use, or the part 'build' has not been run." >&2
    exit 1
  fi
  first=${cards[0]} last=${cards[-1]}
}

compile() {
  cmake -S . -B $build "${flags[@]}" | tail -n 5 &&
    cmake --build $build --parallel "$(nproc)" | tail -n 20
}

# bench <name> <flag>... also leaves the results as JSON beside the sections.
bench() {
  in_time $build/cli/accrue bench --device "$last" --json "$sections/$1.json" "${@:2}"
}

# beside_pytorch <title> <name> <filter> <flag>...
beside_pytorch() {
  local peer=() problem
  if problem=$("$python" -c 'import torch' 2>&1); then
    peer=(--pytorch "$python")
  else
    skip "PyTorch for: $1" "'${PYTHON:-python3}' cannot import torch: ${problem##*$'\n'}"
  fi
  step "$1" bench "$2" --suite gpu --filter "$3" --timeout 300 "${peer[@]}" "${model[@]}" "${@:4}"
}

part_build() {
  step Build compile
  find_cards
  step Devices $build/cli/accrue devices
}

part_conformance() {
  step "The stand-in's assumptions" gtest standin/tests/cuda_conformance '*'
  step "Tensor cores" gtest cuda/cuda_tests 'HalfKernels.*' "ACCRUE_TEST_DEVICE=$last"
}

part_tests() {
  for program in "${suite[@]}"; do
    step "$program on $first" gtest "$program" "$tests" "ACCRUE_TEST_DEVICE=$first" \
      ACCRUE_TEST_SEEDS=$seeds
  done
}

part_side-tests() {
  for program in "${suite[@]}"; do
    step "$program on a side stream of $last" gtest "$program" '-*Huge*' \
      "ACCRUE_TEST_DEVICE=$last" ACCRUE_TEST_STREAM=side ACCRUE_TEST_SEEDS=$seeds
  done
  step "Streams and devices" gtest streams/stream_tests 'StreamScenario.*' \
    "ACCRUE_TEST_DEVICE=$first" "${stall[@]}" ACCRUE_TEST_SEEDS=$seeds
  step "Training on $last" in_time $build/examples/fashion_mnist --device "$last" --data "$data" "${training[@]}"
}

# sanitize <tool> <program>
sanitize() {
  if $rehearse; then
    skip "$2 under $1" "compute-sanitizer needs a GPU"
    return
  fi
  # Some tests make CUDA calls fail on purpose.
  step "$2 under $1" gtest "$2" '-*Huge*' "ACCRUE_TEST_DEVICE=$last" compute-sanitizer "--tool=$1" \
    --error-exitcode=1 --report-api-errors=no
}

part_memcheck() {
  sanitize memcheck cuda/cuda_tests
  sanitize memcheck ops/op_tests
}

part_racecheck() {
  sanitize synccheck cuda/cuda_tests
  sanitize racecheck cuda/cuda_tests
}

part_ranks() {
  if [[ ! -x $build/tests/train/nccl_tests ]]; then
    skip NCCL "the build did not find NCCL. Set NCCL_ROOT"
    return
  fi
  step NCCL gtest train/nccl_tests '*'
  if [[ -x $build/tests/train/rank_tests ]] && ((${#cards[@]} > 1)); then
    step "NCCL under mpirun" in_time ctest --test-dir $build --output-on-failure --no-tests=error \
      -R '^Ranks\.OnGpus$' -C OnGpus
  else
    skip "NCCL under mpirun" "it needs MPI and two GPUs"
  fi
}

# Compiling comes before any timing, so the headline has a part without it.
part_gpt2() {
  beside_pytorch "GPT-2 124M" gpt2 ' gpt2 ' --no-compile
  beside_pytorch "GPT-2's memory" memory ' gpt2-peak '
}

part_compiled() { beside_pytorch "GPT-2 124M, beside torch.compile" compiled ' gpt2 '; }

part_steps() {
  beside_pytorch Attention attention ' attention '
  beside_pytorch "Captured micro-batches, and LoRA" steps ' (gpt2-captured|lora) '
}

part_accumulate() {
  step "Accumulation, aligned and not" bench aligned --types f32 bf16 --size $size --offset 0 1
  step "Warm and cold, inside and beyond the cache" bench caches --types f32 --size "${large[@]}" \
    --cache warm cold
  $rehearse || step "The other benchmarks" bench others
}

for part in "${parts[@]}"; do
  section=$sections/$part.md started=$SECONDS
  : >"$section"
  [[ $part == build ]] || find_cards
  "part_$part"
  printf '\nThe part "%s" took %d s.\n' "$part" $((SECONDS - started)) | tee -a "$section"
  write_report
done

for part in "${parts[@]}"; do grep '^MISSED in' "$sections/$part.md" || true; done
((${#left_out[@]} == 0)) || printf 'NOT RUN: %s\n' "${left_out[@]}"
if ((${#failed[@]})); then
  printf 'FAILED: %s\n' "${failed[@]}"
  exit 1
fi
echo "No step failed. Skipped tests are listed in $report, and did not run."
