// Orders and merges the dimensions of a Walk.
#include "kernels/walk.h"

namespace accrue::detail::kernel {

int memory_order(const Operand& operand, int* order) {
  int used = 0;
  for (int d = operand.rank - 1; d >= 0; --d) {
    if (operand.sizes[d] == 1) continue;
    int slot = used++;
    for (; slot > 0 && operand.strides[order[slot - 1]] > operand.strides[d]; --slot) {
      order[slot] = order[slot - 1];
    }
    order[slot] = d;
  }
  return used;
}

Walk::Walk(std::span<const Operand* const> operands) : Walk() {
  const Operand& lead = *operands[0];
  if (lead.count == 0) {
    count_ = dims_[0].size = 0;
    return;
  }
  int order[kMaxRank];
  const int used = memory_order(lead, order);
  for (int i = 0; i < used; ++i) {
    Dim dim{lead.sizes[order[i]], {}};
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const Operand& operand = *operands[k];
      const int d = order[i] - (lead.rank - operand.rank);
      if (operand.in_memory() && d >= 0 && operand.sizes[d] != 1) {
        dim.strides[k] = operand.strides[d];
      }
    }
    add_outer(dim);
  }
}

void Walk::add_outer(const Dim& dim) {
  if (dim.size == 1) return;
  Dim& last = dims_[rank_ - 1];
  count_ *= dim.size;
  if (last.size == 1) {
    last = dim;
    return;
  }
  for (int k = 0; k < kMaxOperands; ++k) {
    if (dim.strides[k] != last.strides[k] * last.size) {
      dims_[rank_++] = dim;
      return;
    }
  }
  last.size *= dim.size;
}

Walk Walk::without(int index) const {
  Walk rest;
  for (int d = 0; d < rank_; ++d) {
    if (d != index) rest.add_outer(dims_[d]);
  }
  return rest;
}

Walk::Offsets Walk::offsets(std::int64_t position) const {
  std::int64_t index[kMaxRank];
  return locate(position, index);
}

Walk::Offsets Walk::locate(std::int64_t position, std::int64_t* index) const {
  Offsets at{};
  for (int d = 0; d < rank_; ++d) {
    const bool within = position < dims_[d].size;  // the usual case, and it saves a division
    index[d] = within ? position : position % dims_[d].size;
    position = within ? 0 : position / dims_[d].size;
    if (index[d] != 0) move(at, d, index[d]);
  }
  return at;
}

Walk walk_of_rows(std::initializer_list<Operand> operands) {
  Operand firsts[Walk::kMaxOperands];
  const Operand* addresses[Walk::kMaxOperands];
  std::size_t count = 0;
  for (const Operand& each : operands) {
    firsts[count] = each;
    --firsts[count].rank;
    addresses[count] = &firsts[count];
    ++count;
  }
  return Walk({addresses, count});
}

ReducedDims::ReducedDims(const Operand& in, std::span<const Operand> outs, Order order) {
  int dims[kMaxRank];
  int used = in.rank;
  if (order == Order::Memory) {
    used = memory_order(in, dims);
  } else {
    for (int i = 0; i < used; ++i) dims[i] = used - 1 - i;
  }
  const Operand& shape = outs[0].present() ? outs[0] : outs.back();
  for (const int d : std::span(dims, used)) {
    Walk::Dim dim{in.sizes[d], {in.strides[d]}};
    if (shape.sizes[d] == 1) {
      reduced.add_outer(dim);
      continue;
    }
    for (std::size_t k = 0; k < outs.size(); ++k) {
      if (outs[k].present()) dim.strides[1 + k] = outs[k].strides[d];
    }
    kept.add_outer(dim);
  }
}

}  // namespace accrue::detail::kernel
