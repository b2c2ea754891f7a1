// Cell and CellGrad.
#include "kernels/families/recurrent.h"

#include "kernels/cpu/family.h"
#include "kernels/cpu/parallel.h"
#include "kernels/families/maps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/recurrent.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/functors/maps.inl"
#include "kernels/functors/recurrent.inl"

/// One vector of a sample's units.
template <class T, class Step, class Count>
struct Units {
  HWY_INLINE Vec<T> load(int k, int block) const {
    return HWY_NAMESPACE::load(operands.address(k, row, block, first), count);
  }
  HWY_INLINE void store(int k, int block, Vec<T> value) const {
    HWY_NAMESPACE::store(value, operands.address(k, row, block, first), count);
  }

  const CellOperands<T, Step>& operands;
  std::int64_t row;
  std::int64_t first;
  Count count;
};

template <class T, class Step>
void run_rows(const Call& call) {
  const CellOperands<T, Step> all(call);
  parallel_for(all.rows, items_per_tile(8 * gate_count(all.kind) * all.width),
               [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                 const CellOperands<T, Step> own = all;  // vector stores may alias anything else
                 for (std::int64_t row = begin; row < end; ++row) {
                   for_each_vector<T>(own.width, [&](std::int64_t i, auto n) HWY_ATTR {
                     Step()(own.kind, Units<T, Step, decltype(n)>{own, row, i, n});
                   });
                 }
               });
}

template <class Step>
Status run_step(const Call& call) noexcept {
  call.writes[0].dtype == kFloat64 ? run_rows<double, Step>(call) : run_rows<float, Step>(call);
  return {};
}

}  // namespace

void add_recurrent(Table& table) {
  table[Op::Cell] = run_step<CellStep>;
  table[Op::CellGrad] = run_step<CellStepGrad>;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_recurrent)
#endif
