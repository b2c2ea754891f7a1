// Running a program under many schedules.
#include <accrue/detail/intern.h>
#include <accrue/ops.h>
#include <accrue/sim.h>

#include <cstring>
#include <ostream>

#include "runtime/tensor/random.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {

using namespace detail;

namespace {

using Results = std::vector<Tensor>;

void wait_for_machine() {
  for (int i = 0; i < device_count(kSim); ++i) synchronize(Device(kSim, i));
}

Results read_back(Results results) {
  wait_for_machine();
  for (Tensor& each : results) {
    if (each.defined()) each = each.detach().to_dense().to(kCPU, false, true).contiguous();
  }
  return results;
}

/// Empty if the bits are the same.
std::string difference(const Results& expected, const Results& got) {
  if (got.size() != expected.size()) {
    return concat({"it returned ", got.size(), " tensors in place of ", expected.size()});
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    const Tensor& a = expected[i];
    const Tensor& b = got[i];
    if (!a.defined() && !b.defined()) continue;
    if (!a.defined() || !b.defined() || a.sizes() != b.sizes() || a.dtype() != b.dtype()) {
      return concat({"result ", i, " is ", Describe{b}, " in place of ", Describe{a}});
    }
    const std::size_t size = elementSize(a.dtype());
    for (std::int64_t k = 0; k < a.numel(); ++k) {
      if (std::memcmp(impl(a).data + k * size, impl(b).data + k * size, size) == 0) continue;
      return concat({"element ", k, " of result ", i, " is ", b.flatten()[k].item(),
                     " in place of ", a.flatten()[k].item()});
    }
  }
  return {};
}

}  // namespace

std::optional<sim::Failure> detail::explore(const std::function<Results()>& program,
                                            std::int64_t seeds, const sim::Options& options) {
  ACCRUE_CHECK(seeds > 0, "sim::explore: the number of seeds must be positive, not ", seeds, ".");
  const RandomTicket start = random_state();
  std::optional<Results> expected;
  sim::Options chosen = options;
  for (std::int64_t run = 0; run < seeds; ++run, ++chosen.seed) {
    set_random_state(start);
    const sim::Machine machine(chosen);
    std::string problem;
    try {
      Results results = read_back(program());
      if (!expected) expected = results;
      if (const std::string text = difference(*expected, results); !text.empty()) {
        problem = concat({text, ", which seed ", options.seed, " gave"});
      }
    } catch (const std::exception& error) {
      problem = concat({"it threw: ", error.what()});
    }
    if (std::vector<sim::Race> races = machine.races(); !races.empty() || !problem.empty()) {
      return sim::Failure{{}, chosen.seed, std::move(races), intern(problem)};
    }
  }
  return std::nullopt;
}

std::ostream& sim::operator<<(std::ostream& out, const Failure& failure) {
  out << "seed " << failure.seed << " fails";
  if (!failure.problem.empty()) out << ": " << failure.problem;
  for (const Race& race : failure.races) out << '\n' << race;
  return out;
}

}  // namespace accrue
