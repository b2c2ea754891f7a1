// The exact bytes of a strided operand.
#pragma once

#include <algorithm>

#include "kernels/api.h"
#include "runtime/backends/sim/shadow.h"

namespace accrue::detail::simulated {

inline bool has_bytes(const kernel::Operand& operand) {
  return operand.in_memory() && operand.count > 0;
}

/// From the first byte of an operand that has some, to the end of its last element.
inline Bytes extent_of(const kernel::Operand& operand) {
  std::int64_t elements = operand.count;
  if (operand.kind == kernel::Operand::Kind::Strided) {
    elements = 1;
    for (int d = 0; d < operand.rank; ++d) elements += (operand.sizes[d] - 1) * operand.strides[d];
  }
  const Address first = address_of(operand.data);
  return {first, first + elements * elementSize(operand.dtype)};
}

/// Calls `visit(Bytes)` for runs that together hold the elements of an operand that has some, and
/// nothing else. An operand without gaps is one run.
template <class Visit>
void for_each_run(const kernel::Operand& operand, const Visit& visit) {
  if (operand.kind == kernel::Operand::Kind::Contiguous) return visit(extent_of(operand));

  struct Dim {
    Address stride;
    Address size;
    Address position;
  };
  const Address element = elementSize(operand.dtype);
  SmallVector<Dim, 6> dims;
  for (int d = 0; d < operand.rank; ++d) {
    const auto size = static_cast<Address>(operand.sizes[d]);
    if (size > 1) dims.push_back({operand.strides[d] * element, size, 0});
  }
  std::sort(dims.begin(), dims.end(), [](Dim a, Dim b) { return a.stride < b.stride; });

  Address length = element;
  Dim* outer = dims.begin();
  for (; outer != dims.end() && outer->stride <= length; ++outer) {
    length += (outer->size - 1) * outer->stride;
  }
  for (Address at = address_of(operand.data);;) {
    visit(Bytes{at, at + length});
    Dim* dim = outer;
    for (; dim != dims.end() && ++dim->position == dim->size; ++dim) {
      dim->position = 0;
      at -= (dim->size - 1) * dim->stride;
    }
    if (dim == dims.end()) return;
    at += dim->stride;
  }
}

}  // namespace accrue::detail::simulated
