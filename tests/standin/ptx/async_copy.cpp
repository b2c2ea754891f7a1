// Copies from global to shared memory, as CUB's transform uses them. A copy is over at once and
// counts as its thread's own, so a missing wait for one is not found.
#include <cstring>

#include "tests/standin/ptx/lanewise.h"
#include "tests/standin/ptx/locate.h"

namespace standin::ptx {
namespace {

/// What the eight bytes of an `mbarrier` hold here.
struct CopyBarrier {
  std::int32_t pending_bytes;
  u16 pending_arrivals;
  u16 arrivals : 15;
  u16 phase : 1;
};

template <class Change>
CopyBarrier update(Warp& warp, int lane, Operand address, Change change) {
  std::byte* const bytes =
      locate<true>(warp, lane, Space::Shared, warp[address][lane], sizeof(CopyBarrier), true);
  CopyBarrier barrier;
  std::memcpy(&barrier, bytes, sizeof barrier);
  change(barrier);
  if (barrier.pending_arrivals == 0 && barrier.pending_bytes == 0) {
    barrier.pending_arrivals = barrier.arrivals;
    barrier.phase ^= 1;
  }
  std::memcpy(bytes, &barrier, sizeof barrier);
  return barrier;
}

void initialize(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](int lane) {
    const auto count = static_cast<u16>(warp[instruction.operands[1]][lane]);
    update(warp, lane, instruction.operands[0], [&](auto& state) { state = {0, count, count, 0}; });
  });
}

void arrive_and_expect(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](int lane) {
    update(warp, lane, instruction.operands[1], [&](CopyBarrier& state) {
      state.pending_bytes += static_cast<std::int32_t>(warp[instruction.operands[2]][lane]);
      --state.pending_arrivals;
    });
  });
}

void wait_for_phase(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](int lane) {
    const CopyBarrier state = update(warp, lane, instruction.operands[1], [](auto&) {});
    if (state.phase == (warp[instruction.operands[2]][lane] & 1)) {
      stop("a wait for an unfinished mbarrier is not supported");
    }
  });
  warp.set_predicate(instruction.operands[0], lanes, kAllLanes);
}

template <bool kIsBulk>
void copy_to_shared(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](int lane) {
    const auto at = [&](int operand) { return warp[instruction.operands[operand]][lane]; };
    const auto bytes = static_cast<u32>(at(2));
    const u32 unit = kIsBulk ? 16 : bytes;
    if (bytes % unit != 0) stop("misaligned bulk copy of ", bytes, " bytes");
    for (u32 done = 0; done < bytes; done += unit) {
      std::memcpy(locate<true>(warp, lane, Space::Shared, at(0) + done, unit),
                  locate<false>(warp, lane, Space::Global, at(1) + done, unit), unit);
    }
    if constexpr (kIsBulk) {
      update(warp, lane, instruction.operands[3],
             [&](auto& state) { state.pending_bytes -= bytes; });
    }
  });
}

Handler barrier_operation(Statement& s) {
  for (const char* implied : {"b64", "release", "acquire", "cta"}) s.take(implied);
  if (s.take("init")) return initialize;
  if (s.take("arrive") && s.take("expect_tx")) return arrive_and_expect;
  if (s.take("try_wait") && s.take("parity")) return wait_for_phase;
  return nullptr;
}

Handler copy_operation(Statement& s) {
  if (!s.take("global")) return nullptr;
  if (s.take("bulk") && s.take("mbarrier::complete_tx::bytes")) return copy_to_shared<true>;
  // A fourth argument that differs from the third asks for padding with zeros.
  const bool pads = s[2].index != s[s.arguments.size() - 1].index;
  return s.take_any({"ca", "cg"}) < 0 || pads ? nullptr : copy_to_shared<false>;
}

}  // namespace

bool decode_async_copy(Statement& s) {
  if (!s.is("mbarrier") && !(s.is("cp") && s.take("async"))) return false;
  if (s.take_any({"commit_group", "wait_group", "wait_all"}) >= 0) return true;
  if (s.take_any({"shared", "shared::cta", "shared::cluster"}) < 0) s.reject();
  for (Argument& argument : s.arguments) {
    if (argument.offset == 0) continue;
    argument.parts = {s.compute(lanewise([](u64 a, u64 b) { return a + b; }),
                                {argument.parts.at(0), s.rows.constant(argument.offset)})};
  }
  s.emit(s.is("cp") ? copy_operation(s) : barrier_operation(s));
  return true;
}

}  // namespace standin::ptx
