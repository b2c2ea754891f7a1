// Running one body over a list of tensors of any types, many to a launch.
//
// A Body has kOperands, and `run(block, for_each)`, which calls `for_each(visit)` once to have
// `visit(item)` called on this thread's packs. Blocks are numbered through the whole list.
#pragma once

#include <array>

#include "kernels/cuda/pack.cuh"

namespace accrue::detail::kernel::cuda {

inline constexpr int kListThreads = 128;
inline constexpr std::int64_t kListTile = 4 * kListThreads;  ///< The packs of a block.

/// The tensors at one position of the list.
template <int N>
struct ListEntry {
  void* data[N];
  std::int64_t count;
  ScalarType dtypes[N];
};

/// One pack of each of them.
template <class T, int N>
struct Item {
  ACCRUE_FN bool has(int k) const { return entry.data[k] != nullptr; }
  ACCRUE_FN Load<T> ask(int k) const { return {elements(k), runs[k]}; }
  ACCRUE_FN Pack<T> get(int k) const { return ask(k).take(); }
  ACCRUE_FN void set(int k, const Pack<T>& pack) const { store(elements(k), runs[k], pack); }
  ACCRUE_FN Elements elements(int k) const { return {entry.data[k], entry.dtypes[k]}; }

  const ListEntry<N>& entry;
  Runs<N> runs;
};

/// Either flat entries, or a single one with a layout.
template <class T, int N>
struct ListTable {
  static constexpr int kCapacity = (kParameterBytes > 4096 ? 8192 : 2560) / sizeof(ListEntry<N>);

  ListEntry<N> entries[kCapacity];
  unsigned first_blocks[kCapacity];
  int size = 0;
  std::int64_t earlier_blocks = 0;
  PackLayout<T, N> layout;  ///< It has no packs if the entries are flat.
};

template <class T, class Body, int N = Body::kOperands>
__global__ void __launch_bounds__(kListThreads, 2)
    list_kernel(const __grid_constant__ ListTable<T, N> table, const __grid_constant__ Body body) {
  const std::int64_t which = last_at_most(table.first_blocks, table.size, blockIdx.x);
  const ListEntry<N>& entry = table.entries[which];
  const bool is_flat = table.layout.packs() == 0;
  const std::int64_t first = (blockIdx.x - table.first_blocks[which]) * kListTile;
  const std::int64_t end =
      min(first + kListTile, is_flat ? ceil_div(entry.count, kPack<T>) : table.layout.packs());
  body.run(table.earlier_blocks + blockIdx.x, [&](const auto& visit) {
#pragma unroll 1
    for (std::int64_t pack = first + threadIdx.x; pack < end; pack += kListThreads) {
      const Run run = run_at<T>(pack * kPack<T>, entry.count);
      Runs<N> runs{.count = run.count, .position = run.first};
#pragma unroll
      for (int k = 0; k < N; ++k) runs.first.of[k] = run.first, runs.strides.of[k] = 1;
      visit(Item<T, N>{entry, is_flat ? runs : table.layout.runs(pack)});
    }
  });
}

/// The blocks that for_list gives to a single operand.
template <class T>
std::int64_t list_blocks(const Operand& operand) {
  const Operand* const alone[] = {&operand};
  return operand.count == 0 ? 0 : ceil_div(PackLayout<T, 1>(Walk(alone)).packs(), kListTile);
}

/// `operands_at(i)` gives an array of pointers to the operands at position i. Only the positions
/// whose first operand has the wide type T are visited.
template <class T, class Body, class OperandsAt>
void for_list(const Body& body, std::size_t positions, const OperandsAt& operands_at,
              Context& context) {
  constexpr int N = Body::kOperands;
  ListTable<T, N> table;
  std::int64_t blocks = 0;
  const auto flush = [&] {
    start(context, {blocks, kListThreads}, list_kernel<T, Body>, table, body);
    table.earlier_blocks += blocks;
    blocks = table.size = table.layout.per_line = 0;
  };
  for (std::size_t i = 0; i < positions; ++i) {
    const std::array<const Operand*, N> operands = operands_at(i);
    if (compute_type(operands[0]->dtype) != kTypeOf<T> || operands[0]->count == 0) continue;
    const Walk walk(operands);
    const bool flat = is_flat(walk, operands);
    if (!flat) {
      flush();
      table.layout = PackLayout<T, N>(walk);
    }
    ListEntry<N>& entry = table.entries[table.size];
    entry.count = walk.count();
    for (int k = 0; k < N; ++k) {
      entry.data[k] = Elements(*operands[k]).data;
      entry.dtypes[k] = operands[k]->dtype;
    }
    table.first_blocks[table.size++] = static_cast<unsigned>(blocks);
    blocks += ceil_div(flat ? ceil_div(entry.count, kPack<T>) : table.layout.packs(), kListTile);
    if (!flat || table.size == table.kCapacity) flush();
  }
  flush();
}

}  // namespace accrue::detail::kernel::cuda
