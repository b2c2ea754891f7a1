// Instructions that several threads carry out together.
#include <algorithm>

#include "tests/standin/ptx/block.h"
#include "tests/standin/ptx/lanewise.h"
#include "tests/standin/stop.h"

namespace standin::ptx {
namespace {

/// Runs `kBody` once the threads named by the first operand have all arrived.
template <Handler kBody>
void together(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Row& masks = warp[instruction.operands[0]];
  Lanes members = 0;
  for_each_lane(lanes, [&](int lane) {
    if ((masks[lane] >> lane & 1) == 0)
      stop("thread ", warp.thread(lane), " is not in its own mask");
    members |= static_cast<Lanes>(masks[lane]);
  });
  if (warp.gather(members)) kBody(warp, instruction, lanes);
}

enum Shuffle { kUp, kDown, kButterfly, kIndex };

void shuffle(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto& operands = instruction.operands;
  const Row values = warp[operands[3]];
  const Lanes in_range = lanes_where(lanes, [&](int lane) {
    const int b = static_cast<int>(warp[operands[4]][lane] & 31);
    const int c = static_cast<int>(warp[operands[5]][lane] & 0x1f1f);
    const int segment = c >> 8;
    const int limit = (lane & segment) | (c & 31 & ~segment);
    const std::array sources{lane - b, lane + b, lane ^ b, (lane & segment) | (b & ~segment)};
    const int wanted = sources[instruction.immediate];
    const bool is_valid = instruction.immediate == kUp ? wanted >= limit : wanted <= limit;
    const int source = is_valid ? wanted : lane;
    // The value of a thread that takes no part is undefined.
    const bool is_defined = (lanes & warp[operands[0]][lane]) >> source & 1;
    warp[operands[1]][lane] = is_defined ? values[source] : ~u64{0};
    return is_valid;
  });
  warp.set_predicate(operands[2], lanes, in_range);
}

enum Vote { kBallot, kAny, kAll };

void vote(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto& operands = instruction.operands;
  const Lanes ayes = warp.predicate(operands[2]) ^ warp.predicate(operands[3]);
  const auto voters = [&](int lane) { return lanes & static_cast<Lanes>(warp[operands[0]][lane]); };
  if (instruction.immediate == kBallot) {
    return for_each_lane(lanes, [&](int lane) { warp[operands[1]][lane] = ayes & voters(lane); });
  }
  warp.set_predicate(operands[1], lanes, lanes_where(lanes, [&](int lane) {
                       return instruction.immediate == kAny ? (voters(lane) & ayes) != 0
                                                            : (voters(lane) & ~ayes) == 0;
                     }));
}

template <class T>
void match_any(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Row values = warp[instruction.operands[2]];
  for_each_lane(lanes, [&](int lane) {
    warp[instruction.operands[1]][lane] =
        lanes_where(lanes & warp[instruction.operands[0]][lane],
                    [&](int other) { return T(values[other]) == T(values[lane]); });
  });
}

template <class T>
void reduce(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Row values = warp[instruction.operands[2]];
  for_each_lane(lanes, [&](int lane) {
    T a = T(values[lane]);
    const Lanes others = lanes & warp[instruction.operands[0]][lane] & ~(Lanes{1} << lane);
    for_each_lane(others, [&](int other) {
      const T b = T(values[other]);
      const std::array<T, 6> results{
          T(u32(a) + u32(b)), std::min(a, b), std::max(a, b), a & b, a | b, a ^ b};
      a = results[instruction.immediate];
    });
    warp[instruction.operands[1]][lane] = to_bits(a);
  });
}

void elect(Warp& warp, const Instruction& instruction, Lanes lanes) {
  set_lanes(warp[instruction.operands[1]], lanes, [&](int) { return std::countr_zero(lanes); });
  warp.set_predicate(instruction.operands[2], lanes, lanes & -lanes);
}

void warp_barrier(Warp& warp, const Instruction&, Lanes lanes) {
  warp.block().shared.on_warp_barrier(warp.thread(0), lanes);
}

void read_active_mask(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](int lane) { warp[instruction.operands[0]][lane] = lanes; });
}

/// Counts the threads in which the two predicates differ.
void block_barrier(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto& operands = instruction.operands;
  warp.block().votes +=
      std::popcount(lanes & (warp.predicate(operands[0]) ^ warp.predicate(operands[1])));
  warp.wait_at_barrier(lanes);
}

void read_barrier_votes(Warp& warp, const Instruction& instruction, Lanes lanes) {
  Row& result = warp[instruction.operands[0]];
  for_each_lane(lanes, [&](int lane) { result[lane] = warp.block().last_votes; });
}

Operand flip(Statement& s, bool flips) { return flips ? kTrue : s.rows.constant(0); }

int take_mode(Statement& s, std::initializer_list<std::string_view> modes) {
  const int mode = s.take_any(modes);
  if (mode < 0) s.reject();
  return mode;
}

// A barrier for only some of a block's threads has one more argument, and is not supported.
void decode_block_barrier(Statement& s) {
  s.take("cta");
  s.take("aligned");
  if (s.take("sync") && s.arguments.size() == 1) {
    s.emit(block_barrier, {kTrue, kTrue});
    return;
  }
  if (!s.take("red") || s.arguments.size() != 3) s.reject();
  enum { kCount, kOr, kAnd };
  const int mode = take_mode(s, {"popc", "or", "and"});
  s.take_type();
  s.emit(block_barrier, {s[2], flip(s, s.arguments[2].is_negated != (mode == kAnd))});
  const Operand votes = s.compute(read_barrier_votes, {});
  const std::array results{lanewise([](u32 n) { return n; }),
                           lanewise([](u32 n) { return n != 0; }),
                           lanewise([](u32 n) { return n == 0; })};
  s.emit(results[mode], {s[0], votes});
}

bool decode_warp_operation(Statement& s) {
  if (s.is("shfl") && s.take("b32")) {
    const std::vector<Operand>& results = s.arguments.at(0).parts;
    const Operand in_range = results.size() > 1 ? results[1] : kDiscard;
    s.emit(together<shuffle>, {s[4], s[0], in_range, s[1], s[2], s[3]}).immediate =
        take_mode(s, {"up", "down", "bfly", "idx"});
  } else if (s.is("vote")) {
    s.take_type();
    s.emit(together<vote>, {s[2], s[0], s[1], flip(s, s.arguments[1].is_negated)}).immediate =
        take_mode(s, {"ballot", "any", "all"});
  } else if (s.is("match") && s.take("any")) {
    s.emit(s.take_type().bytes == 4 ? together<match_any<u32>> : together<match_any<u64>>,
           {s[2], s[0], s[1]});
  } else if (s.is("redux")) {
    const bool is_signed = take_mode(s, {"s32", "u32", "b32"}) == 0;
    s.emit(is_signed ? together<reduce<std::int32_t>> : together<reduce<u32>>, {s[2], s[0], s[1]})
        .immediate = take_mode(s, {"add", "min", "max", "and", "or", "xor"});
  } else if (s.is("elect")) {
    s.emit(together<elect>, {s[1], s[0], s.arguments[0].parts.at(1)});
  } else if (s.is("bar") && s.take("warp")) {
    s.emit(together<warp_barrier>);
  } else {
    return false;
  }
  if (!s.take("sync")) s.reject();
  return true;
}

}  // namespace

bool decode_collective(Statement& s) {
  if (decode_warp_operation(s)) return true;
  if (s.is("bar") || s.is("barrier")) {
    decode_block_barrier(s);
  } else if (s.is("activemask") && s.take("b32")) {
    s.emit(read_active_mask);
  } else if (s.is("nanosleep") || s.is("griddepcontrol")) {
    // Earlier blocks and grids have finished, so there is nothing to wait for.
    s.take_any({"u32", "wait", "launch_dependents"});
  } else {
    return false;
  }
  return true;
}

}  // namespace standin::ptx
