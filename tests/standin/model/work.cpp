#include "tests/standin/model/work.h"

#include <algorithm>
#include <new>

#include "tests/standin/model/machine.h"

// `Shadow` needs these two, and the stand-in does not link the library that has them.
namespace accrue::detail {

void* pool_allocate(std::size_t bytes) { return ::operator new (bytes, std::align_val_t{64}); }
void pool_free(void* block, std::size_t) noexcept {
  ::operator delete (block, std::align_val_t{64});
}

}  // namespace accrue::detail

namespace standin {
namespace {

using accrue::detail::simulated::TouchPtr;

struct NamedTouch : Touch {
  const char* name;
  int device;
};

}  // namespace

void Work::merge(std::vector<Bytes>& runs) {
  std::sort(runs.begin(), runs.end(), [](Bytes a, Bytes b) { return a.begin < b.begin; });
  auto last = runs.begin();
  for (const Bytes run : runs) {
    if (run.begin > last->end) *++last = run;
    last->end = std::max(last->end, run.end);
  }
  runs.erase(last + 1, runs.end());
}

Work::Work(const char* name, Stream& stream, Kind kind)
    : name_(name), blame_(name), stream_(stream), kind_(kind) {
  Machine::get().advance(stream);
  ++Machine::get().operations;
}

Work::~Work() {
  check_order(false);
  check_order(true);
}

const Allocation& Work::admit(Bytes bytes, bool writes) const {
  Machine& machine = Machine::get();
  const char* const verb = writes ? "write" : "read";
  const Allocation* found = machine.memory.find_near(bytes.begin);
  if (found == nullptr) {
    stop("out of bounds: ", verb, " at 0x", std::hex, bytes.begin,
         ", which is neither device memory nor pinned");
  }
  if (bytes.end > found->bytes().end) {
    stop("out of bounds: ", verb, " of ", bytes.end - bytes.begin, " bytes at offset ",
         bytes.begin - found->address, " of an allocation of ", found->size);
  }
  if (found->is_pinned()) {
    machine.transfers.settle(bytes, writes);
  } else if (kind_ == Kind::Kernel && found->owner != stream_.device &&
             !machine.device(stream_.device).peers.contains(found->owner)) {
    stop("wrong device: ", verb, " of device ", found->owner, "'s memory by device ",
         stream_.device, " without peer access");
  }
  return *found;
}

void Work::check_order(bool writes) {
  std::vector<Bytes>& runs = runs_[writes];
  if (runs.empty()) return;
  merge(runs);
  const Progress& now = stream_.progress;
  const TouchPtr touch = std::make_shared<NamedTouch>(
      NamedTouch{{now.timeline, now.clock[now.timeline], writes}, name_, stream_.device});
  auto& shadow = Machine::get().shadow;
  for (const Bytes run : runs) {
    Machine::get().bytes += static_cast<long>(run.end - run.begin);
    shadow.check(run, writes, now.clock, [&](const TouchPtr& found) {
      const auto& earlier = static_cast<const NamedTouch&>(*found);
      stop("race: nothing orders a ", earlier.writes ? "write" : "read", " by ", earlier.name,
           " (device ", earlier.device, ", stream ", earlier.timeline, ") before a ",
           writes ? "write" : "read", " of ", run.end - run.begin, " bytes (device ",
           stream_.device, ", stream ", now.timeline, ")");
    });
    shadow.note(run, touch);
  }
}

}  // namespace standin
