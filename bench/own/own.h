// The jobs of accrue's own worker, beyond those that it shares with libtorch.
#pragma once

#include <accrue/bench.h>

#include "bench/workloads/operands.h"

namespace worker {

/// Where this process does its work, on a stream of its own.
class Place {
 public:
  explicit Place(accrue::Device device);

  accrue::Device device() const { return stream_.device(); }
  accrue::Stream stream() const { return stream_; }

  /// Gives the job this device's stopwatch, and its check the race checker's verdict.
  Job adapt(Job job) const;

 private:
  std::unique_ptr<accrue::sim::Machine> machine_;
  accrue::Stream stream_;
  accrue::StreamGuard guard_;
};

/// The kernels of a shared library, in the order of their definitions. It stays loaded.
std::vector<const accrue::detail::BenchKernel*> load_kernels(const std::string& library);
/// The answer to the request "kernels".
Message list_kernels(const std::string& library);

// These deal the arena's tensors out to "streams" streams.

/// kernels::accumulate, with one call for each tensor or, as "accumulate list", one for all.
Job accrue_kernel(const Arguments& arguments, const Place& place);
/// The kernel with the index "kernel" in the shared library "library".
Job library_kernel(const Arguments& arguments, const Place& place);

// The limits, which move as many bytes as an accumulation and do no arithmetic.

/// memcpy, or a device's copy, from one half of the operands to the other.
Job plain_copy(const Arguments& arguments, const Place& place);
/// Reads the terms, and reads and writes the sums, in the CPU's widest vectors.
Job bare_loop(const Arguments& arguments);

/// A window of "steps" noisy gradients of type "sum", by the Precision called "mode".
Job precision_window(const Arguments& arguments);

/// The "work" linear, attention, step or Accumulator, in a "type", at a "width" and on "tokens".
/// The last two take that many "rows" of tokens, and an Accumulator takes a "batch" of them at a
/// time.
Job transformer_job(const Arguments& arguments);

/// The "work" attention, or an optimizer's step of gpt2, gpt2-peak, gpt2-captured or lora, at a
/// "width". A step is a "window" of micro-batches, each a "batch" of rows of "tokens".
Job gpu_step_job(const Arguments& arguments, const Place& place);

/// leaf_gradient, by way of another stream or another device.
Job across_streams(const Arguments& arguments, const Place& place);
Job across_devices(const Arguments& arguments, const Place& place);

// On simulated devices of their own, to measure what the host pays.

/// 256 gradients reach one slot, from the stream that adds them or, with 2 "streams", another.
Job fan_in(const Arguments& arguments);
/// That many "operations" on four streams that wait in a ring, noting "locations" or not.
Job checked_operations(const Arguments& arguments);

}  // namespace worker
