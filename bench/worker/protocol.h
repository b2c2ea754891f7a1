// What `accrue bench` and the processes that do its work say to each other.
//
//   request                    answer, after "ok"
//   describe                   the library's version
//   kernels <file>             its version, then four fields for each kernel
//   make <key> <value>...      the job's number, and "real" or "simulated"
//   check <job>                nothing, or its error and whether its bits repeat
//   probe <key> <value>...     nothing; a job is made, checked and dropped
//   rehearse <job>             nothing; on a simulated device, it goes through a measurement
//   profile <job> <name>       its process, and when its one step began and ended
//   time <job> <steps> <0|1>   seconds, without or with a warm-up
//   allocations <job>          calls to malloc in a warm step
//   first-step <job>           seconds, and the rise in peak resident bytes
//   growth <job>               resident bytes gained over 10,000 steps
//   clear                      nothing; all jobs are dropped
//
// A kernel's fields are its name, its types as for --types, its device, and "strided" or "dense".
// Any other answer is "skipped" or "wrong", and a reason. A traceback may follow that.
//
// To check an accumulation, a worker only takes one step on the arena's first set of operands. The
// driver fills that set before and verifies it afterwards, whatever the worker's language.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace worker {

/// The file descriptors that a worker inherits.
inline constexpr int kChannel = 3;
inline constexpr int kArena = 4;

using Message = std::vector<std::string>;

/// False if the other side has gone.
bool send(int channel, const Message& message);
/// Empty if the other side has gone.
std::optional<Message> receive(int channel);

/// The work cannot be done in this way, which is no fault.
struct Skipped : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Describes a job. The key "family" says what kind it is.
struct Arguments {
  std::map<std::string, std::string> values;

  const std::string& text(const std::string& key) const;
  std::int64_t number(const std::string& key) const { return std::stoll(text(key)); }
  std::vector<std::int64_t> numbers(const std::string& key) const;

  /// The request that is `verb` and then these.
  Message after(const std::string& verb) const;
  /// A copy with these added or replaced.
  Arguments with(const std::map<std::string, std::string>& more) const;
};

/// What Arguments::numbers reads.
std::string to_text(const std::vector<std::int64_t>& numbers);
/// With all its digits.
std::string to_text(double number);

}  // namespace worker
