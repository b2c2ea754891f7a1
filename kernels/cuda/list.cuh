// Running one body over a list of tensors of any types, many to a launch.
//
// A Body has kOperands, and `run(block, for_each)`, which calls `for_each(visit)` once to have
// `visit(item)` called on this thread's elements. Blocks are numbered through the whole list.
#pragma once

#include <array>

#include "kernels/cuda/elements.cuh"

namespace accrue::detail::kernel::cuda {

inline constexpr int kListThreads = 128;
inline constexpr std::int64_t kListTile = 8 * kListThreads;

/// The tensors at one position of the list.
template <int N>
struct ListEntry {
  void* data[N];
  std::int64_t count;
  ScalarType dtypes[N];
};

/// One element of each of them.
template <int N>
struct Item {
  ACCRUE_FN bool has(int k) const { return entry.data[k] != nullptr; }

  template <class T>
  ACCRUE_FN T get(int k) const {
    return Elements(entry.data[k], entry.dtypes[k]).load<T>(at.of[k]);
  }

  template <class T>
  ACCRUE_FN void set(int k, T value) const {
    Elements(entry.data[k], entry.dtypes[k]).store(at.of[k], value);
  }

  const ListEntry<N>& entry;
  Offsets<N> at;
  std::int64_t position;
};

/// Either flat entries, or a single one with a layout.
template <int N>
struct ListTable {
  static constexpr int kCapacity = (kParameterBytes > 4096 ? 8192 : 2560) / sizeof(ListEntry<N>);

  ListEntry<N> entries[kCapacity];
  unsigned first_blocks[kCapacity];
  int size = 0;
  std::int64_t earlier_blocks = 0;
  Layout<N> layout;
};

template <class Body, int N = Body::kOperands>
__global__ void __launch_bounds__(kListThreads)
    list_kernel(const __grid_constant__ ListTable<N> table, const __grid_constant__ Body body) {
  const std::int64_t which = last_at_most(table.first_blocks, table.size, blockIdx.x);
  const ListEntry<N>& entry = table.entries[which];
  const std::int64_t first = (blockIdx.x - table.first_blocks[which]) * kListTile;
  const std::int64_t end = min(first + kListTile, entry.count);
  body.run(table.earlier_blocks + blockIdx.x, [&](const auto& visit) {
#pragma unroll 1
    for (std::int64_t i = first + threadIdx.x; i < end; i += kListThreads) {
      Offsets<N> at;
#pragma unroll
      for (std::int64_t& offset : at.of) offset = i;
      visit(Item<N>{entry, table.layout.rank > 0 ? table.layout.offsets(i) : at, i});
    }
  });
}

/// `operands_at(i)` gives an array of pointers to the operands at position i. It may leave the
/// position out, with a null first pointer.
template <class Body, class OperandsAt>
void for_list(const Body& body, std::size_t positions, const OperandsAt& operands_at,
              Context& context) {
  constexpr int N = Body::kOperands;
  ListTable<N> table;
  std::int64_t blocks = 0;
  const auto flush = [&] {
    start(context, {blocks, kListThreads}, list_kernel<Body>, table, body);
    table.earlier_blocks += blocks;
    blocks = table.size = table.layout.rank = 0;
  };
  for (std::size_t i = 0; i < positions; ++i) {
    const std::array<const Operand*, N> operands = operands_at(i);
    if (!operands[0] || operands[0]->count == 0) continue;
    const Walk walk(operands);
    const bool flat = is_flat(walk, operands);
    if (!flat) {
      flush();
      table.layout = Layout<N>(walk);
    }
    ListEntry<N>& entry = table.entries[table.size];
    entry.count = walk.count();
    for (int k = 0; k < N; ++k) {
      entry.data[k] = Elements(*operands[k]).data;
      entry.dtypes[k] = operands[k]->dtype;
    }
    table.first_blocks[table.size++] = static_cast<unsigned>(blocks);
    blocks += ceil_div(entry.count, kListTile);
    if (!flat || table.size == table.kCapacity) flush();
  }
  flush();
}

}  // namespace accrue::detail::kernel::cuda
