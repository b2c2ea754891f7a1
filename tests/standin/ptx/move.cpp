// Moves, selection, logic on predicates, and the special registers.
#include "tests/standin/ptx/block.h"
#include "tests/standin/ptx/lanewise.h"

namespace standin::ptx {
namespace {

template <class Function>
Handler on_predicates(Function) {
  return [](Warp& warp, const Instruction& instruction, Lanes lanes) {
    const auto& operands = instruction.operands;
    warp.set_predicate(operands[0], lanes,
                       Function()(warp.predicate(operands[1]), warp.predicate(operands[2])));
  };
}

Handler predicate_logic(const Statement& s) {
  if (s.is("mov")) return on_predicates([](Lanes a, Lanes) { return a; });
  if (s.is("not")) return on_predicates([](Lanes a, Lanes) { return ~a; });
  if (s.is("and")) return on_predicates([](Lanes a, Lanes b) { return a & b; });
  if (s.is("or")) return on_predicates([](Lanes a, Lanes b) { return a | b; });
  if (s.is("xor")) return on_predicates([](Lanes a, Lanes b) { return a ^ b; });
  return nullptr;
}

void select(Warp& warp, const Instruction& instruction, Lanes lanes) {
  Row& result = warp[instruction.operands[0]];
  const Lanes chosen = warp.predicate(instruction.operands[3]);
  const std::array sides{&warp[instruction.operands[2]], &warp[instruction.operands[1]]};
  for_each_lane(lanes, [&](int lane) { result[lane] = (*sides[chosen >> lane & 1])[lane]; });
}

void decode_mov(Statement& s) {
  const u64 bits = 8 * s.take_type().bytes;
  const std::vector<Operand>& results = s.arguments.at(0).parts;
  const std::vector<Operand>& sources = s.arguments.at(1).parts;
  Operand whole = sources.back();
  for (std::size_t i = sources.size() - 1; i-- > 0;) {
    const auto append = [](u64 high, u64 low, u64 n) { return high << n | (low & ~(~0ULL << n)); };
    whole =
        s.compute(lanewise(append), {whole, sources[i], s.rows.constant(bits / sources.size())});
  }
  s.emit(lanewise([](u64 a) { return a; }), {results[0], whole});
  for (std::size_t i = 1; i < results.size(); ++i) {
    s.emit(lanewise([](u64 a, u64 n) { return a >> n; }),
           {results[i], whole, s.rows.constant(i * bits / results.size())});
  }
}

template <class Function>
Handler of_block(Function) {
  return [](Warp& warp, const Instruction& instruction, Lanes) {
    warp[instruction.operands[0]].fill(Function()(warp.block())[instruction.immediate]);
  };
}

void read_thread_index(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Extent& size = warp.block().launch.block;
  const s64 axis = instruction.immediate;
  const u32 stride = axis == 0 ? 1 : axis == 1 ? size[0] : size[0] * size[1];
  Row& result = warp[instruction.operands[0]];
  for_each_lane(lanes, [&](int lane) {
    const u32 thread = warp.thread(lane);
    result[lane] = axis == 0 && thread < size[0] ? thread : thread / stride % size[axis];
  });
}

Handler special_with_axis(std::string_view name) {
  if (name == "%tid") return read_thread_index;
  if (name == "%ntid") return of_block([](const Block& block) { return block.launch.block; });
  if (name == "%ctaid") return of_block([](const Block& block) { return block.index; });
  if (name == "%nctaid") return of_block([](const Block& block) { return block.launch.grid; });
  return nullptr;
}

std::optional<u32> special_of_lane(std::string_view name, int lane) {
  const Lanes self = Lanes{1} << lane;
  if (name == "%laneid") return lane;
  if (name == "%lanemask_eq") return self;
  if (name == "%lanemask_lt") return self - 1;
  if (name == "%lanemask_le") return self | (self - 1);
  if (name == "%lanemask_gt") return ~(self | (self - 1));
  if (name == "%lanemask_ge") return ~(self - 1);
  return std::nullopt;
}

}  // namespace

std::optional<Operand> read_special(Statement& s, std::string_view name, std::string_view axis) {
  if (const Handler handler = special_with_axis(name)) {
    if (axis != ".x" && axis != ".y" && axis != ".z") s.reject();
    const Operand result = s.rows.registers();
    s.emit(handler, {result}).immediate = axis[1] - 'x';
    return result;
  }
  if (!special_of_lane(name, 0)) return std::nullopt;
  Row row;
  for (int lane = 0; lane < kWarpSize; ++lane) row[lane] = *special_of_lane(name, lane);
  return s.rows.constant(row);
}

bool decode_move(Statement& s) {
  if (const Handler logic = predicate_logic(s); logic && s.take("pred")) {
    for (Argument& argument : s.arguments) {
      Operand& operand = argument.parts.at(0);
      if (operand.is_constant && s.program.constants[operand.index][0] != 0) operand = kTrue;
    }
    s.emit(logic);
  } else if (s.is("mov")) {
    decode_mov(s);
  } else if (s.is("cvta")) {
    s.take("to");
    s.take_any({"global", "shared", "local", "const", "param"});
    decode_mov(s);
  } else if (s.is("selp")) {
    s.take_type();
    s.emit(select);
  } else {
    return false;
  }
  return true;
}

}  // namespace standin::ptx
