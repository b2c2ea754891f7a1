// Programs that use MPI themselves, or use it hard: mpirun -n 2 mpi_host <case>.
// It prints what happened.
#include <accrue/accrue.h>
#include <accrue/checkpoint.h>
#include <accrue/mpi.h>
#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <future>
#include <string_view>

namespace {

using namespace accrue;

/// Rank r has the gradient (2r + 1) * unit, so two ranks' mean is 2 * unit.
bool means_are_right(const std::shared_ptr<ProcessGroup>& group, int windows, double unit) {
  const Tensor w = ones({1000}).requires_grad_();
  Accumulator acc({w}, {.group = group});
  bool right = true;
  for (int i = 0; i < windows; ++i) {
    right &= acc.backward(w.sum() * ((2 * group->rank() + 1) * unit)) &&
             (w.grad() == 2 * unit).all().item<bool>();
  }
  return right;
}

/// Rank 1 finalises MPI with its group alive, while rank 0 goes on.
void end_early(bool in_a_sum) {
  const std::shared_ptr<ProcessGroup> group = mpi_world();
  means_are_right(group, 1, 1);
  try {
    if (group->rank() == 0) means_are_right(in_a_sum ? group : mpi_world(), 1, 1);
  } catch (const Error& error) {
    std::puts(error.what());
    std::fflush(stdout);
  }
  MPI_Finalize();
}

bool on_two_threads() {
  const std::shared_ptr<ProcessGroup> first = mpi_world(), second = mpi_world();
  auto other = std::async(std::launch::async, means_are_right, second, 500, 3);
  const bool right = means_are_right(first, 500, 1);
  return other.get() && right;
}

bool in_many_groups() {
  const std::shared_ptr<ProcessGroup> kept = mpi_world();
  bool right = true;
  for (int i = 0; i < 5000; ++i) right &= means_are_right(mpi_world(), i % 3, i);
  return right;
}

/// All ranks load a file of rank 0's before there is a group.
bool draws_differ_after_loading(const std::string& path) {
  save_checkpoint(path, {});
  load_checkpoint(path, {});
  std::remove(path.c_str());
  const std::shared_ptr<ProcessGroup> group = mpi_world();
  const Tensor own = rand({}), first = own.clone();
  broadcast(*group, first);
  return own.equal(first) == (group->rank() == 0);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view name = argc > 1 ? argv[1] : "";
  const bool owns_mpi = name.starts_with("host_");
  if (owns_mpi) MPI_Init(&argc, &argv);
  if (name.starts_with("host_ends")) {
    end_early(name == "host_ends_in_sum");
    return 0;
  }
  const bool right = name == "early_load"
                         ? draws_differ_after_loading("early_" + std::to_string(getpid()))
                     : name.ends_with("threads") ? on_two_threads()
                                                 : in_many_groups();
  if (owns_mpi) MPI_Finalize();
  std::puts(right ? "right" : "wrong");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
