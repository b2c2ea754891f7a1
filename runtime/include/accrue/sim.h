// Simulated devices, which find missing waits between streams without a GPU.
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
/// Programs that list the members of a report in braces begin with `{}`, for this base.
struct ReportBase {};
}  // namespace detail

namespace sim {

/// Failures to come. Each counts from 1 and happens once; 0 is never.
struct Faults {
  std::int64_t allocation = 0;  ///< Which new tensor finds no memory, even in the cache.
  std::int64_t launch = 0;      ///< Which kernel or copy cannot be queued.
};

/// What a Machine is like.
struct Options {
  int devices = 1;
  /// Picks the order in which the streams' queued work runs.
  std::uint64_t seed = 0;
  /// `peer_access[a][b]` is whether device a can reach b's memory. If empty, all can.
  std::vector<std::vector<bool>> peer_access;
  std::int64_t memory = std::int64_t{8} << 30;  ///< Bytes on each device.
  Capability capability = {9, 0};
  Faults faults;
  /// Acts as if every freed block were at once given to a new tensor, which overwrites it. A
  /// missing record_stream is then found even if the program allocates nothing more.
  bool reuse_at_once = false;
  /// Whether to note where the program queued each operation. That is most of the checker's cost.
  bool locations = true;
};

/// Two uses of the same bytes, at least one of them a write, of which neither waits for the other.
/// Its texts last until the program ends.
struct Race : detail::ReportBase {
  enum class Kind {
    ReadAfterWrite,
    WriteAfterRead,
    WriteAfterWrite,
    EarlyReuse,  ///< The memory went to a new tensor while the old one was still in use.
    HostAccess,  ///< The host read or wrote a tensor without waiting for its stream.
  };

  struct Access {
    std::string_view op;  ///< Such as "add_", or "mul in MulBackward0".
    Stream stream;        ///< The CPU's for what the host does itself.
    bool writes = false;
    std::string_view location;  ///< The program's innermost frames, one to a line.
  };

  Kind kind = Kind::ReadAfterWrite;
  Access first;  ///< The one that was queued first.
  Access second;
  std::string_view tensor;  ///< Its label, if it has one, its type and its shape.
  std::string_view fix;     ///< The call that would order the two.
  std::int64_t count = 1;   ///< How often these two places raced.
};

std::ostream& operator<<(std::ostream& out, const Race& race);

/// What a device has been asked to do.
struct Counts {
  std::int64_t allocations = 0;    ///< Tensors given memory, from the cache or not.
  std::int64_t launches = 0;       ///< Kernels and copies queued.
  std::int64_t staged_copies = 0;  ///< Copies to a device that is no peer, by way of the host.
  std::int64_t events = 0;         ///< Events recorded.
  std::int64_t waits = 0;          ///< Waits of a stream for an event.
  std::int64_t keeps = 0;          ///< Calls of record_stream.
  std::int64_t host_waits = 0;     ///< Times that the host blocked.

  friend bool operator==(const Counts&, const Counts&) = default;
};

/// While it lives, the devices "sim:0", "sim:1" and so on exist, for all threads. Only one can live
/// at a time. Tensors, streams and events may outlive it, but using them is then an error, and work
/// that is still queued never runs.
class Machine {
 public:
  explicit Machine(const Options& options = {});
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  /// Among all work queued so far, whether or not it has run. Each pair of places is listed once.
  std::vector<Race> races() const;

  Counts counts(int device) const;
  /// Of all devices together.
  Counts counts() const;

  /// Replaces the faults to come, which count from now.
  void inject(Faults faults);

 private:
  detail::Simulator* simulator_;
  detail::Platform* platform_;
};

/// The memory that an operation uses: the very elements of these tensors, which are not sparse.
struct Uses {
  std::vector<Tensor> reads;
  std::vector<Tensor> writes;  ///< May also be read.
};

/// Queues your own kernel on the current stream of the tensors' device, and checks it like one of
/// the library's. On the CPU it runs at once.
///
/// Like a GPU's kernel, it runs later, so let it capture pointers and sizes by value; it must not
/// call the library on a simulated device. What it throws is raised by the next wait for its
/// stream. The versions of the written tensors rise.
void launch(std::string_view name, const Uses& uses, std::function<void()> kernel);

/// Declares that the host is about to use simulated tensors through `data_ptr`. That is a race
/// unless it has waited for the streams that use them.
void host_access(std::string_view name, const Uses& uses);

/// How a program failed under one seed. Its texts last until the program ends.
struct Failure : detail::ReportBase {
  std::uint64_t seed = 0;
  std::vector<Race> races;
  /// What the program threw, or how its results differ from the first seed's. Empty if neither.
  std::string_view problem;
};

std::ostream& operator<<(std::ostream& out, const Failure& failure);

}  // namespace sim

namespace detail {
std::optional<sim::Failure> explore(const std::function<std::vector<Tensor>()>& program,
                                    std::int64_t seeds, const sim::Options& options);
}

namespace sim {

/// Runs `program` on a new Machine for each of `seeds` seeds from `options.seed` on, and returns
/// the first under which it races, throws, or returns other bits than the first time. It may return
/// nothing, a tensor or a vector of them. Each run starts from the same random numbers.
///
/// A Machine with the same options and the failing seed replays that run exactly, if the program
/// queues its work from one thread.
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
