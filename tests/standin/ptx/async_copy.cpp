// Copies from global to shared memory. The target holds poison until the thread waits for its copy.
// A bulk copy, as CUB's transform makes, is over at once, so a missing wait for one is not found.
#include <cstring>

#include "tests/standin/model/machine.h"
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

void copy_in_bulk(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](int lane) {
    const auto at = [&](int operand) { return warp[instruction.operands[operand]][lane]; };
    const auto bytes = static_cast<u32>(at(2));
    if (bytes % 16 != 0) stop("misaligned bulk copy of ", bytes, " bytes");
    for (u32 done = 0; done < bytes; done += 16) {
      std::memcpy(locate<true>(warp, lane, Space::Shared, at(0) + done, 16),
                  locate<false>(warp, lane, Space::Global, at(1) + done, 16), 16);
    }
    update(warp, lane, instruction.operands[3], [&](auto& state) { state.pending_bytes -= bytes; });
  });
}

/// The last operand says how many bytes to read. The rest are zeros.
void start_copy(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](int lane) {
    const auto at = [&](int operand) { return warp[instruction.operands[operand]][lane]; };
    Warp::PendingCopy copy{lane, 0, at(0), u32(at(2)), {}};
    if (u32(at(3)) != 0 && u32(at(3)) != copy.size) stop("a copy of a part is not supported");
    if (u32(at(3)) != 0) {
      std::memcpy(copy.bytes.data(), locate<false>(warp, lane, Space::Global, at(1), copy.size),
                  copy.size);
    }
    if (!Machine::get().multiplies) return;
    std::fill_n(locate<true>(warp, lane, Space::Shared, copy.address, copy.size), copy.size,
                kPoison);
    warp.pending_copies.push_back(copy);
  });
}

void commit_copies(Warp& warp, const Instruction&, Lanes lanes) {
  for (Warp::PendingCopy& copy : warp.pending_copies) copy.commits += int(lanes >> copy.lane & 1);
}

/// Ends the copies that are more commits old than the operand.
void wait_for_copies(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto newest = static_cast<int>(warp[instruction.operands[0]][0]);
  std::erase_if(warp.pending_copies, [&](const Warp::PendingCopy& copy) {
    if ((lanes >> copy.lane & 1) == 0 || copy.commits <= newest) return false;
    std::memcpy(locate<true>(warp, copy.lane, Space::Shared, copy.address, copy.size),
                copy.bytes.data(), copy.size);
    return true;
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
  if (s.take("bulk") && s.take("mbarrier::complete_tx::bytes")) return copy_in_bulk;
  if (s.arguments.size() == 3) s.arguments.push_back(s.arguments[2]);
  return s.take_any({"ca", "cg"}) < 0 ? nullptr : start_copy;
}

}  // namespace

bool decode_async_copy(Statement& s) {
  if (!s.is("mbarrier") && !(s.is("cp") && s.take("async"))) return false;
  if (const int kind = s.take_any({"commit_group", "wait_group", "wait_all"}); kind >= 0) {
    s.emit(kind == 0 ? commit_copies : wait_for_copies, {kind == 1 ? s[0] : s.rows.constant(-1)});
    return true;
  }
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
