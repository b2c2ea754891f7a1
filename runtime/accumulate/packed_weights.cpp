#include "runtime/accumulate/packed_weights.h"

#include <accrue/grad_mode.h>

#include "runtime/accumulate/outcome.h"

namespace accrue::detail {

Tensor PackedWeights::find(std::int64_t rows, const Factor& weight) {
  constexpr std::int64_t kMostRows = 128;
  constexpr std::int64_t kLeastElements = 64 << 10;
  const TensorImpl& self = impl(weight.tensor);
  // A write through a pointer would change no revision.
  if (rows > kMostRows || self.count < kLeastElements || self.rank() != 2 ||
      self.strides[weight.flipped ? 1 : 0] == 1 || !self.device.is_cpu() ||
      cpu_table().chain_unit(self.dtype) == 1 || self.storage->is_exposed() ||
      GradMode::is_enabled()) {
    return weight.tensor;
  }

  Entry& entry = entries_[self.data];
  if (const Revision now = Revision::of(weight.tensor); now != entry.revision) {
    if (entry.copy.defined()) bytes_ -= extent_bytes(impl(entry.copy));
    entry = {now};
    return weight.tensor;
  }
  if (!entry.copy.defined()) {
    const std::size_t bytes = self.count * elementSize(self.dtype);
    if (bytes_ + bytes > kBudget) return weight.tensor;
    const Shape strides = weight.flipped ? Shape{self.sizes[1], 1} : Shape{1, self.sizes[0]};
    Tensor packed = allocate_strided(kAccumulateGrad, self.sizes, strides, self.dtype, kCPU);
    copy(kAccumulateGrad, packed, weight.tensor);
    entry.copy = std::move(packed);
    bytes_ += bytes;
  }
  return entry.copy;
}

void PackedWeights::clear() {
  entries_.clear();
  bytes_ = 0;
}

}  // namespace accrue::detail
