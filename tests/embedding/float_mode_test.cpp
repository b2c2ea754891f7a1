// Results under the floating-point modes that a host program may set at any time.
#include <accrue/accrue.h>
#include <gtest/gtest.h>

#include <cfenv>
#include <cstring>
#include <functional>
#include <map>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace accrue::test {
namespace {

#ifdef __x86_64__
void flush_results() { _mm_setcsr(_mm_getcsr() | 0x8000); }
void flush_operands() { _mm_setcsr(_mm_getcsr() | 0x0040); }
#else
// On AArch64 one bit of FPCR does both.
void flush_results() {
  femode_t mode;
  fegetmode(&mode);
  mode |= 1U << 24;
  fesetmode(&mode);
}
void flush_operands() { flush_results(); }
#endif

class FloatModes : public ::testing::Test {
 protected:
  FloatModes() {
    manual_seed(0);
    set_num_threads(3);
#ifdef _OPENMP
    int started = 0;  // The workers start in the default modes.
#pragma omp parallel num_threads(3) reduction(+ : started)
    ++started;
    EXPECT_EQ(started, 3);
#endif
  }
  ~FloatModes() override {
    fesetmode(FE_DFL_MODE);
    set_num_threads(threads_);
  }

  /// Does the work several times, since a busy machine may leave any one call on one thread.
  static void expect_same_bits(const std::string& name, const std::function<Tensor()>& work) {
    set_num_threads(1);
    const Tensor alone = work();
    for (const int count : {2, 3, 2, 3}) {
      set_num_threads(count);
      const Tensor shared = work();
      EXPECT_EQ(std::memcmp(shared.data_ptr(), alone.data_ptr(), alone.nbytes()), 0)
          << name << " on " << count << " threads";
    }
  }

  static constexpr std::int64_t kCount = 384 * 384;

 private:
  const int threads_ = get_num_threads();
};

TEST_F(FloatModes, FlushToZeroReachesEveryThreadAndLeavesItAgain) {
  std::vector<float> values(kCount, 1e-30F);  // So that the product is the first shared work.
  const Tensor tiny = from_blob(values.data(), {kCount});
  const auto zeros_in_product = [&] { return (tiny * 1e-10).eq(0).sum().item<std::int64_t>(); };
  for (int round = 0; round < 4; ++round) {
    flush_results();
    EXPECT_EQ(zeros_in_product(), kCount);
    fesetmode(FE_DFL_MODE);
    EXPECT_EQ(zeros_in_product(), 0);
  }
}

TEST_F(FloatModes, EachGivesTheSameBitsAtAnyThreadCount) {
  const std::map<std::string, std::function<void()>> modes = {
      {"flush to zero", flush_results},
      {"denormals are zero", flush_operands},
      {"rounding up", [] { std::fesetround(FE_UPWARD); }},
      {"rounding down", [] { std::fesetround(FE_DOWNWARD); }},
      {"rounding toward zero", [] { std::fesetround(FE_TOWARDZERO); }}};
  const Tensor x = randn({384, 384});
  const Tensor tiny = x * 1e-38;  // Normal and subnormal numbers.
  const Tensor rows = randint(16, {384});
  const auto stepped = [&] {
    const Tensor w = tiny.clone().requires_grad_();
    w.mutable_grad() = tiny.clone();
    optim::SGD({w}, 0.3).step();
    return w.detach();
  };
  const auto table_grad = [&] {
    const Tensor table = zeros({16, 384}, requires_grad());
    embedding(table, rows).backward(tiny * 3);
    return table.grad();
  };
  const std::map<std::string, std::function<Tensor()>> works = {
      {"mul", [&] { return tiny * x; }},
      {"add_", [&] { return tiny.clone().add_(tiny.t().contiguous(), 0.3); }},
      {"float16 add_", [&] { return (x * 1e-5).to(kFloat16).add_(x * 1e-6); }},
      {"sum", [&] { return (tiny * 3).sum(1); }},
      {"mm", [&] { return mm(tiny.narrow(0, 0, 48), x); }},
      {"softmax", [&] { return softmax(x * 30, 1); }},
      {"step", stepped},
      {"embedding", table_grad}};
  for (const auto& [mode, set] : modes) {
    SCOPED_TRACE(mode);
    fesetmode(FE_DFL_MODE);
    set();
    for (const auto& [name, work] : works) expect_same_bits(name, work);
  }
}

// LLVM's OpenMP library itself hands the caller's modes to a team.
#if defined(_OPENMP) && !defined(__clang__)
TEST_F(FloatModes, HostProgramsOpenMpThreadsKeepTheirOwn) {
  const auto rounding_up = [] {
    int count = 0;
#pragma omp parallel num_threads(3) reduction(+ : count)
    count += std::fegetround() == FE_UPWARD ? 1 : 0;
    return count;
  };
  ASSERT_EQ(rounding_up(), 0);
  std::fesetround(FE_UPWARD);
  ones({kCount}).add_(1);
  EXPECT_EQ(rounding_up(), 1);
}
#endif

TEST_F(FloatModes, SimulatedWorkRunsInThoseOfItsLaunchUnderAnySchedule) {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const sim::Machine machine({.seed = seed, .locations = false});
    const Tensor one = ones({4}, Device(kSim, 0));
    const Tensor nearest = one + 1e-10;
    std::fesetround(FE_UPWARD);
    const Tensor upward = one + 1e-10;
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(nearest[0].item<double>(), 1);
    EXPECT_EQ(upward[0].item<double>(), 1 + 0x1p-23);
  }
}

}  // namespace
}  // namespace accrue::test
