// Builds one kernel table for each instruction set that the machine runs.
#include "kernels/cpu/cpu.h"

#include "kernels/cpu/family.h"
// After family.h, which configures it.
#include <hwy/targets.h>

namespace accrue::detail::kernel::cpu {

using Family = void(Tier, Table&);
Family add_attention;
Family add_channels;
Family add_convolution;
Family add_gemm;
Family add_generators;
Family add_head;
Family add_indexing;
Family add_lists;
Family add_maps;
Family add_reductions;
Family add_rows;

namespace {

constexpr Family* kFamilies[] = {add_attention,  add_channels,   add_convolution, add_gemm,
                                 add_generators, add_head,       add_indexing,    add_lists,
                                 add_maps,       add_reductions, add_rows};

Table make_table(Tier tier) {
  Table table;
  table.functions.fill(missing_kernel);
  for (Family* add : kFamilies) add(tier, table);
  return table;
}

class Targets {
 public:
  Targets() {
    const std::int64_t optional = HWY_SUPPORTED_TARGETS & HWY_TARGETS & ~HWY_STATIC_TARGET;
    if ((optional & HWY_AVX3) != 0) add(Tier::Avx512, HWY_AVX3);
    if ((optional & HWY_AVX2) != 0) add(Tier::Avx2, HWY_AVX2);
    add(Tier::Baseline, HWY_STATIC_TARGET);
  }

  std::span<const Target> all() const { return {list_.data(), size_}; }

 private:
  void add(Tier tier, std::int64_t bit) {
    list_[size_++] = {hwy::TargetName(bit), make_table(tier)};
  }

  std::array<Target, 3> list_{};
  std::size_t size_ = 0;
};

}  // namespace

Status missing_kernel(const Call& /*call*/) noexcept { return {Status::Unsupported}; }

std::span<const Target> targets() {
  static const Targets found;
  return found.all();
}

}  // namespace accrue::detail::kernel::cpu
