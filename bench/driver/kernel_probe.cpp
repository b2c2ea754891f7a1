#include "bench/driver/kernel_probe.h"

#include <iostream>

#include "bench/worker/contents.h"

namespace cli::bench {
namespace {

using Sizes = std::vector<std::int64_t>;

/// One call of the kernel. Offsets are in elements, from an aligned address.
struct Call {
  std::int64_t size, sum_offset = 0, offset = 0;
};

/// Calls that go to the worker in one request.
struct Batch {
  std::vector<Call> calls;
  std::int64_t stride = 1;

  Batch& add(const Sizes& sizes, std::int64_t sum_offset = 0, std::int64_t offset = 0) {
    for (const std::int64_t size : sizes) calls.push_back({size, sum_offset, offset});
    return *this;
  }

  std::string list(std::int64_t Call::*member) const {
    Sizes numbers;
    for (const Call& call : calls) numbers.push_back(call.*member);
    return worker::to_text(numbers);
  }
};

struct Outcome {
  std::string fault;
  bool is_loud = false;  ///< It crashed or threw, and so left no wrong sum to be used.
  std::string traceback;
};

/// No vector, block or count of threads divides it.
std::int64_t prime_above(std::int64_t number) {
  for (std::int64_t candidate = number + 1;; ++candidate) {
    std::int64_t divisor = 2;
    while (divisor * divisor <= candidate && candidate % divisor != 0) ++divisor;
    if (divisor * divisor > candidate) return candidate;
  }
}

std::string misaligned(const std::string& operands, std::int64_t bytes) {
  return operands + " not aligned to " + std::to_string(bytes) + " bytes";
}

class Prober {
 public:
  Prober(const KernelProbe& probe, Workers& workers)
      : probe_(probe),
        workers_(workers),
        who_(probe.who),
        large_(probe.kernel.text("simulated") == "yes" ? 1 << 12 : 1 << 20) {}

  /// Throws std::runtime_error at the first fault.
  void run(int threads, KernelProbe::Verdict& verdict) {
    who_.threads = threads;
    Batch small;
    for (std::int64_t size = 1; size <= 40; ++size) small.add({size});
    for (std::int64_t size = 64; size <= 4096; size *= 2) small.add({size - 1, size, size + 1});
    // A loop's last few elements often have code of their own, which must meet each special value.
    for (int round = 0; round < 40; ++round) small.add({1, 2, 3, 17 + round % 16});
    require(small);
    Batch large;
    for (std::int64_t size = 1 << 14; size <= large_; size *= 4) large.add({prime_above(size)});
    if (large_ > 1 << 14) require(large);
    if (probe_.largest > large_) require(Batch().add({prime_above(probe_.largest)}));
    for (const std::int64_t stride : probe_.takes_stride ? Sizes{2, 3, 17} : Sizes{}) {
      Batch strided{{small.calls.begin() + 1, small.calls.begin() + 55}, stride};
      require(strided.add({prime_above(large_ / stride / 2)}));
    }
    if (!refusal_of(Batch().add({0})).empty()) verdict.refused.insert("a size of 0");
    misalign(verdict);
    workers_.clear();
  }

 private:
  void misalign(KernelProbe::Verdict& verdict) {
    constexpr std::int64_t kLine = 64;
    const worker::Layout layout(arguments_of(Batch().add({1})));
    // Offsets go from the most aligned to the least, and end at the first that is refused.
    // Returns the number that the accepted ones are multiples of.
    const auto descend = [&](std::int64_t element_size, std::int64_t of_sum, std::int64_t of_term) {
      for (std::int64_t unit = layout.alignment / element_size / 2; unit >= 1; unit /= 2) {
        Batch batch;
        for (std::int64_t at = unit; at == unit || at < kLine / element_size; at += 2 * unit) {
          batch.add({1, 2, 3, 7, 33, 257, 1025}, at * of_sum, at * of_term);
        }
        if (unit == 1) batch.add({prime_above(large_ / 4)}, of_sum, of_term);
        const std::string refusal = refusal_of(batch);
        if (refusal.empty()) continue;
        if (of_sum == 0 && 2 * unit > verdict.least_offset) {
          verdict.least_offset = 2 * unit;
          verdict.offset_error = refusal;
        }
        return 2 * unit;
      }
      return std::int64_t{1};
    };
    const std::int64_t term_unit = descend(layout.term_size(), 0, 1);
    const std::int64_t sum_unit = descend(layout.sum_size(), 1, 0);
    const std::int64_t both_unit = descend(std::min(layout.sum_size(), layout.term_size()), 1, 1);
    Batch mixed;
    for (std::int64_t i = sum_unit; i < kLine / layout.sum_size(); i += sum_unit) {
      for (std::int64_t j = term_unit; j < kLine / layout.term_size(); j += term_unit)
        mixed.add({129}, i, j);
    }
    std::string others = mixed.calls.empty() ? "" : refusal_of(mixed);
    if (probe_.takes_stride) others += refusal_of(Batch{.stride = 2}.add({3, 33, 1025}, 1, 1));

    if (sum_unit > 1) verdict.refused.insert(misaligned("sums", sum_unit * layout.sum_size()));
    if (term_unit > 1) verdict.refused.insert(misaligned("terms", term_unit * layout.term_size()));
    if (sum_unit == 1 && term_unit == 1 && (both_unit > 1 || !others.empty()))
      verdict.refused.insert("some pairs of misaligned operands");
  }

  worker::Arguments arguments_of(const Batch& batch) const {
    return probe_.kernel.with({{"counts", batch.list(&Call::size)},
                               {"sum-offset", batch.list(&Call::sum_offset)},
                               {"offset", batch.list(&Call::offset)},
                               {"stride", std::to_string(batch.stride)},
                               {"streams", "1"},
                               {"sets", "1"}});
  }

  Outcome outcome_of(const Batch& batch) {
    const worker::Arguments arguments = arguments_of(batch);
    const worker::Layout layout(arguments);
    const worker::Mapping arena(workers_.arena(), layout.bytes());
    for (const auto values : {worker::Values::Ordinary, worker::Values::Special}) {
      worker::Contents contents(layout, values);
      contents.fill(arena.data());
      try {
        workers_.ask(who_, arguments.with(layout.as_arguments()).after("probe"));
      } catch (const WorkerHung& error) {
        // To find the call would take as long again, many times over.
        throw std::runtime_error("probed at sizes up to " +
                                 std::to_string(std::ranges::max(layout.counts)) + ": " +
                                 error.what());
      } catch (const WorkerLost& error) {
        return {error.what(), true};
      } catch (const WorkFailed& error) {
        // After a fault, CUDA may refuse all further work in that process.
        if (who_.device != "cpu") workers_.end(who_);
        return {error.what(), true, error.traceback};
      }
      if (std::string fault = contents.fault_in(arena.data()); !fault.empty()) return {fault};
    }
    return {};
  }

  /// Finds the first call that makes the batch fail. Each keeps its place, and so its values.
  [[noreturn]] void fail(Batch batch, Outcome outcome) {
    for (std::size_t right = 0; right + 1 < batch.calls.size();) {
      Batch part = batch;
      // Many faults show in any call, and each failure may cost a new process.
      part.calls.resize(right == 0 ? 1 : (right + batch.calls.size()) / 2);
      if (Outcome next = outcome_of(part); next.fault.empty()) {
        right = part.calls.size();
      } else {
        batch = part;
        outcome = next;
      }
    }
    const Call& call = batch.calls.back();
    std::string where =
        "probed at size " + std::to_string(call.size) + ", offset " + std::to_string(call.offset);
    if (call.sum_offset != 0) where += ", sum offset " + std::to_string(call.sum_offset);
    if (batch.stride != 1) where += ", stride " + std::to_string(batch.stride);
    if (who_.threads != 1) where += ", " + std::to_string(who_.threads) + " threads";
    const std::string tensor = " in tensor " + std::to_string(batch.calls.size() - 1);
    if (contains(outcome.fault, tensor))
      outcome.fault.erase(outcome.fault.find(tensor), tensor.size());
    std::cerr << outcome.traceback;
    workers_.end(who_);
    throw std::runtime_error(where + ": " + outcome.fault);
  }

  void require(const Batch& batch) {
    if (const Outcome outcome = outcome_of(batch); !outcome.fault.empty()) fail(batch, outcome);
  }

  /// How the kernel refused the batch, or nothing if it was right.
  std::string refusal_of(const Batch& batch) {
    const Outcome outcome = outcome_of(batch);
    if (outcome.fault.empty()) return {};
    if (!outcome.is_loud || !probe_.may_refuse) fail(batch, outcome);
    // A kernel that takes an alignment in long arrays must take it in short ones.
    Batch lengthy = batch;
    std::erase_if(lengthy.calls, [](const Call& call) { return call.size < 1000; });
    if (!lengthy.calls.empty() && outcome_of(lengthy).fault.empty()) fail(batch, outcome);
    return outcome.fault;
  }

  const KernelProbe& probe_;
  Workers& workers_;
  Worker who_;
  std::int64_t large_;  ///< Above the size at which kernels usually go parallel.
};

}  // namespace

std::string KernelProbe::admit(Workers& workers, std::int64_t offset) {
  if (!verdict) {
    Verdict found;
    // Its parallel code is checked even if only one thread is timed.
    if (who.device == "cpu" && threads == std::set{1}) threads.insert(3);
    try {
      for (const int count : threads) Prober(*this, workers).run(count, found);
    } catch (const std::runtime_error& error) {
      found.fault = error.what();
    }
    verdict = found;
  }
  if (!verdict->fault.empty()) throw std::runtime_error(verdict->fault);
  if (offset % verdict->least_offset == 0) {
    const std::string refused = join({verdict->refused.begin(), verdict->refused.end()}, "; ");
    return refused.empty() ? "" : "in the probe, it crashed or threw on: " + refused;
  }
  throw worker::Skipped("its offset must be a multiple of " +
                        std::to_string(verdict->least_offset) + "; at " +
                        std::to_string(verdict->least_offset / 2) + ", " + verdict->offset_error);
}

}  // namespace cli::bench
