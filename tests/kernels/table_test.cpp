// The CPU's tables, and the parameters that a call carries.
#include "kernels/families/optimizers.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

class CpuTable : public KernelTest {};
ACCRUE_TEST_EVERY_TARGET(CpuTable);

TEST_P(CpuTable, HasAKernelForEveryOp) {
  for (int op = 0; op < static_cast<int>(Op::Count); ++op) {
    EXPECT_NE(GetParam()->table[static_cast<Op>(op)], cpu::missing_kernel)
        << "for entry " << op << " of Op in kernels/op.h, counting from 0";
  }
}

TEST(CallParams, AreCopiedWithTheCall) {
  AdamParams given{.learning_rate = 0.5, .step = 7, .decoupled_decay = true};
  Call call{.params = given};
  const Call queued = call;
  given = {};
  call.params = given;
  const auto kept = queued.params.as<AdamParams>();
  EXPECT_EQ(kept.learning_rate, 0.5);
  EXPECT_EQ(kept.step, 7);
  EXPECT_TRUE(kept.decoupled_decay);
}

}  // namespace
}  // namespace accrue::detail::kernel::test
