// Rotary position embedding.
#include "kernels/cpu/elements.h"
#include "kernels/cpu/rows/driver-inl.h"
#include "kernels/families/rows.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

template <class Stored, class T = Wide<Stored>>
void rotate_row(Stored* y, const Stored* x, const T* cos, const T* sin, std::int64_t half, T sign) {
  for_each_vector<T>(half, [=](std::int64_t i, auto n) HWY_ATTR {
    const Vec<T> a = load(x + i, n);
    const Vec<T> b = load(x + half + i, n);
    const Vec<T> c = load(cos + i, n);
    const Vec<T> s = load(sin + i, n) * Vec<T>(sign);
    store(fma(a, c, -(b * s)), y + i, n);
    store(fma(b, c, a * s), y + half + i, n);
  });
}

Status rotary(const Call& call) noexcept {
  const Operand& out = call.writes[0];
  if (out.count == 0) return {};
  const std::int64_t length = row_length(out);
  const bool inverse = call.params.as<RotaryParams>().inverse;
  const Walk rows = walk_of_rows({out, call.reads[0], call.reads[1], call.reads[2]});
  with_floating_type(out.dtype, [&]<class Stored>(Stored) HWY_ATTR {
    using T = Wide<Stored>;
    const auto turn = [&](const Walk::Offsets& at, std::int64_t count) HWY_ATTR {
      for (std::int64_t r = 0; r < count; ++r) {
        const auto input = [&](int k) {
          return element(call.reads[k - 1], at[k] + r * rows.stride(k));
        };
        rotate_row(static_cast<Stored*>(out.data) + at[0] + r * rows.stride(0),
                   static_cast<const Stored*>(input(1)), static_cast<const T*>(input(2)),
                   static_cast<const T*>(input(3)), length / 2, T(inverse ? -1 : 1));
      }
    };
    parallel_for(rows.count(), items_per_tile(2 * length),
                 [&](std::int64_t begin, std::int64_t end)
                     HWY_ATTR { rows.for_each_run(begin, end, turn); });
  });
  return {};
}

}  // namespace

void add_rotary(Table& table) { table[Op::Rotary] = rotary; }

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
