// Finds uses of memory that nothing orders. It looks only at what was queued, so what it finds
// does not depend on the order in which the work runs.
#pragma once

#include <accrue/sim.h>

#include <map>
#include <string>
#include <tuple>

#include "kernels/api.h"
#include "runtime/backends/sim/memory.h"
#include "runtime/backends/sim/places.h"

namespace accrue::detail::simulated {

/// A stream, or the host, and all the work that it is ordered after.
struct Timeline {
  Stream stream;
  std::size_t index = 0;
  VectorClock clock;
};

struct Operation {
  std::string name;
  Stream stream;
  bool for_host = false;
  std::uint32_t place = 0;
  std::uint32_t forward_place = 0;  ///< Of the operation whose gradient this one computes.
};

/// One operand of an operation.
struct Access : Touch {
  std::shared_ptr<const Operation> operation;
  std::shared_ptr<const Tenancy> tenancy;
  Address first_byte;
  ScalarType dtype;
  Shape sizes;
};

struct Finding {
  sim::Race::Kind kind;
  std::shared_ptr<const Access> first;
  std::shared_ptr<const Access> second;
  std::int64_t count = 0;
  std::uint64_t last_seen = 0;
};

class Checker {
 public:
  Checker(Memory& memory, bool locations) : memory_(memory), locations_(locations) {}

  /// Checks the work that has just been queued on `line`. `for_host` marks a copy to the host.
  void on_work(std::string_view name, const kernel::Call& uses, const Timeline& line,
               bool for_host = false);
  /// The host's own work is over before it queues any more, so it needs no remembering.
  void on_host_work(std::string_view name, const kernel::Call& uses, const Timeline& host);
  /// Checks a new tensor's write to all of `block` at `clock`. If that write has really been
  /// queued, `queued_on` is its timeline.
  void on_reuse(const Block& block, const VectorClock& clock, const Timeline* queued_on);

  Shadow& shadow() { return shadow_; }
  /// The number of the caller's place in the program, or 0.
  std::uint32_t here() { return locations_ ? places_.here() : 0; }
  std::uint64_t operations() const { return serial_; }

  std::vector<sim::Race> races() const;

 private:
  using Side = std::tuple<std::string, std::uint32_t, std::uint32_t, int, int>;

  std::shared_ptr<const Operation> begin(std::string_view name, Stream stream, bool for_host);
  void check(const std::shared_ptr<const Operation>& operation, const kernel::Call& uses,
             const Timeline& line, bool remember);
  void found(const TouchPtr& earlier, const std::shared_ptr<const Access>& second);

  Memory& memory_;
  const bool locations_;
  Shadow shadow_;
  Places places_;
  std::uint64_t serial_ = 0;
  std::vector<Finding> findings_;
  std::map<std::pair<Side, Side>, std::size_t> known_;
};

}  // namespace accrue::detail::simulated
