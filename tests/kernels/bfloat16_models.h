// The library's own AMX and AVX512-BF16 tile loops, run on software models of the instructions.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "kernels/cpu/gemm/bfloat16.h"

namespace accrue::detail::kernel::test {

using cpu::gemm::BlockKernel;

extern const BlockKernel kAmxModel;
extern const BlockKernel kAvx512Model;

/// Every way to multiply bfloat16: widening (null), the models, and whatever this machine has.
inline std::vector<const BlockKernel*> every_bfloat16_kernel() {
  std::vector<const BlockKernel*> all = {nullptr, &kAmxModel, &kAvx512Model};
  for (const BlockKernel* real : {cpu::gemm::amx_kernel(), cpu::gemm::avx512_bfloat16_kernel()}) {
    if (real) all.push_back(real);
  }
  return all;
}

/// Products of bfloat16 use this kernel while it lives. Failures meanwhile name it.
class UseKernel {
 public:
  explicit UseKernel(const BlockKernel* kernel)
      : trace_(__FILE__, __LINE__, kernel ? kernel->name : "widening") {
    cpu::gemm::set_bfloat16_kernel(kernel);
  }
  UseKernel(const UseKernel&) = delete;
  ~UseKernel() { cpu::gemm::set_bfloat16_kernel(before_); }

 private:
  const BlockKernel* before_ = cpu::gemm::bfloat16_kernel();
  testing::ScopedTrace trace_;
};

}  // namespace accrue::detail::kernel::test
