// The table of CUDA launchers. Looking into it takes neither a GPU nor the stand-in.
#include <gtest/gtest.h>

#include "kernels/cuda/cuda.h"

namespace accrue::detail::kernel::cuda {
namespace {

TEST(CudaTable, HasALauncherForEveryOp) {
  for (int op = 0; op < static_cast<int>(Op::Count); ++op) {
    EXPECT_NE(launchers()[static_cast<Op>(op)], nullptr)
        << "for entry " << op << " of Op in kernels/op.h, counting from 0";
  }
}

}  // namespace
}  // namespace accrue::detail::kernel::cuda
