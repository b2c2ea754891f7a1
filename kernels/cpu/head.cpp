// The fused head, for simulated devices. The CPU's own is faster with the logits in tensors.
#include <memory>
#include <new>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/family.h"
#include "kernels/head_in_tiles.h"

namespace accrue::detail::kernel::cpu {
namespace {

template <Op op>
Status head(const Call& call) noexcept {
  // The product has the thread's scratch memory.
  const std::int64_t size = head_tile_size(call);
  const std::unique_ptr<float[]> room(new (std::nothrow) float[size]);
  if (!room) return {Status::OutOfMemory, size * std::int64_t{sizeof(float)}};
  return head_in_tiles(op, call, room.get(),
                       [](Op part, const Call& each) { return targets()[0].table[part](each); });
}

}  // namespace

void add_head(Tier /*tier*/, Table& table) {
  table[Op::Head] = head<Op::Head>;
  table[Op::HeadGrad] = head<Op::HeadGrad>;
}

}  // namespace accrue::detail::kernel::cpu
