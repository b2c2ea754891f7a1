// Simulated GPUs, which find missing waits between streams on a machine that has no GPU.
#pragma once

#include <accrue/stream.h>
#include <accrue/tensor.h>

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace accrue {

namespace detail {
class Simulator;
/// An empty base that must stay: released programs brace-initialise reports with a leading `{}`.
struct ReportBase {};
}  // namespace detail

namespace sim {

/// Failures to inject, for testing error handling. A value of n makes the nth such request fail,
/// once. 0 injects nothing.
struct Faults {
  std::int64_t allocation = 0;  ///< Which tensor allocation runs out of memory, cached or not.
  std::int64_t launch = 0;      ///< Which kernel launch or copy throws Error.
};

/// The configuration of a Machine.
struct Options {
  int devices = 1;
  /// Chooses the schedule: the order in which work that is queued on different streams runs.
  std::uint64_t seed = 0;
  /// `peer_access[a][b]` is whether device a can access device b's memory. If it is empty, every
  /// device can access every other.
  std::vector<std::vector<bool>> peer_access;
  std::int64_t memory = std::int64_t{8} << 30;  ///< Bytes of memory on each device.
  Capability capability = {9, 0};               ///< The compute capability that the devices report.
  Faults faults;
  /// Treats every freed block as if a new tensor took and overwrote it immediately. A missing
  /// `record_stream` is then reported even if the program allocates nothing more.
  bool reuse_at_once = false;
  /// Whether to record the source location of each operation, for `Race::Access::location`.
  /// Recording them is most of the race checker's cost.
  bool locations = true;
};

/// A data race: two accesses to the same memory, at least one of them a write, with no wait that
/// orders them. Its string views stay valid until the program ends.
struct Race : detail::ReportBase {
  enum class Kind {
    ReadAfterWrite,
    WriteAfterRead,
    WriteAfterWrite,
    EarlyReuse,  ///< A new tensor got the memory while a stream was still using the old one.
    HostAccess,  ///< The host read or wrote a tensor without waiting for its stream.
  };

  struct Access {
    std::string_view op;  ///< The operation, such as "add_" or "mul in MulBackward0".
    Stream stream;        ///< The CPU's stream, if the host itself made the access.
    bool writes = false;
    std::string_view location;  ///< Your innermost stack frames, one on each line.
  };

  Kind kind = Kind::ReadAfterWrite;
  Access first;  ///< The access that was queued first.
  Access second;
  std::string_view tensor;  ///< The tensor's label, if it has one, its dtype and its shape.
  std::string_view fix;     ///< The call to add so that the two accesses are ordered.
  std::int64_t count = 1;   ///< How many times these two places in the program raced.
};

std::ostream& operator<<(std::ostream& out, const Race& race);

/// Counts of the calls that a simulated device has received.
struct Counts {
  std::int64_t allocations = 0;    ///< Tensor allocations, including those served by the cache.
  std::int64_t launches = 0;       ///< Kernel launches and copies.
  std::int64_t staged_copies = 0;  ///< Copies between devices without peer access, via the host.
  std::int64_t events = 0;         ///< Events recorded.
  std::int64_t waits = 0;          ///< Times that a stream was made to wait for an event.
  std::int64_t keeps = 0;          ///< Calls of `record_stream`.
  std::int64_t host_waits = 0;     ///< Times that the host blocked.

  friend bool operator==(const Counts&, const Counts&) = default;
};

/// A simulated machine. While it exists, every thread can use the devices "sim:0", "sim:1" and so
/// on, and their work is checked for races. Only one Machine can exist at a time.
///
/// When it is destroyed, work that is still queued never runs. Its tensors, streams and events may
/// outlive it, but using them then throws Error.
class Machine {
 public:
  explicit Machine(const Options& options = {});
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  /// Returns the races among all work queued so far, whether or not that work has run. Each pair of
  /// places in the program is listed once.
  std::vector<Race> races() const;

  Counts counts(int device) const;
  /// The totals over all devices.
  Counts counts() const;

  /// Replaces the pending faults. Allocations and launches are counted from this call on.
  void inject(Faults faults);

 private:
  detail::Simulator* simulator_;
  detail::Platform* platform_;
};

/// The tensors that a kernel or the host accesses. Only their own elements count, and not the rest
/// of the storage behind a view. They must not be sparse.
struct Uses {
  std::vector<Tensor> reads;
  std::vector<Tensor> writes;  ///< Tensors that are written, and perhaps read too.
};

/// Queues `kernel`, a host function that stands for your own GPU kernel, on the current stream of
/// the tensors' device. Its accesses are checked for races as accrue's own kernels are, and
/// reported under `name`. For CPU tensors it runs immediately.
///
/// Like a GPU kernel it runs later, so capture pointers and sizes by value. It must not call accrue
/// on a simulated device. If it throws, the error is raised when the host next waits for its
/// stream. Autograd counts the written tensors as changed in place.
void launch(std::string_view name, const Uses& uses, std::function<void()> kernel);

/// Call this before the host reads or writes simulated tensors through `data_ptr`, which the
/// checker cannot otherwise see. It reports a race unless the host has waited for the streams that
/// use them.
void host_access(std::string_view name, const Uses& uses);

/// How a program failed under one seed of `explore`. Its string views stay valid until the process
/// ends.
struct Failure : detail::ReportBase {
  std::uint64_t seed = 0;
  std::vector<Race> races;
  /// The exception that the program threw, or how its results differ from the first seed's. Empty
  /// if the only failure is a race.
  std::string_view problem;
};

std::ostream& operator<<(std::ostream& out, const Failure& failure);

}  // namespace sim

namespace detail {
std::optional<sim::Failure> explore(const std::function<std::vector<Tensor>()>& program,
                                    std::int64_t seeds, const sim::Options& options);
}

namespace sim {

/// Runs `program` under `seeds` different schedules, each on a new Machine, with seeds counting up
/// from `options.seed`. Returns the first run that races, throws, or returns results that are not
/// bit-identical to the first run's, or `std::nullopt` if all pass. `program` takes no arguments,
/// and returns void, a tensor or a vector of tensors. Every run starts from the same random state.
///
/// To replay a failure exactly, make a Machine with the same options and the failing seed. That
/// works if the program queues its work from one thread.
template <class Program>
std::optional<Failure> explore(Program program, std::int64_t seeds, const Options& options = {}) {
  const auto listed = [&]() -> std::vector<Tensor> {
    if constexpr (std::is_void_v<decltype(program())>) {
      program();
      return {};
    } else {
      return {program()};
    }
  };
  return detail::explore(listed, seeds, options);
}

}  // namespace sim
}  // namespace accrue
