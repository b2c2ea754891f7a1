// What the kernel tests share: guarded arrays of any type and layout, and a run on every target.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "kernels/api.h"
#include "kernels/cpu/cpu.h"

namespace accrue::detail::kernel::test {

using Sizes = std::vector<std::int64_t>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr ScalarType kFloatingTypes[] = {kFloat16, kBFloat16, kFloat32, kFloat64};
inline constexpr ScalarType kAllTypes[] = {kBool,    kUInt8,    kInt8,    kInt32,  kInt64,
                                           kFloat16, kBFloat16, kFloat32, kFloat64};

/// Memory for an operand, aligned to its element size only. Its destructor fails the test if the
/// bytes around it, or in the gaps of its layout, have changed. Elements are numbered row-major,
/// and start as a bit pattern that is NaN in the floating types.
class Array {
 public:
  /// Contiguous if `strides` is empty.
  Array(ScalarType dtype, Sizes sizes, Sizes strides = {});
  Array(const Array&) = delete;
  Array(Array&&) = default;
  ~Array();

  std::int64_t count() const { return count_; }
  ScalarType dtype() const { return dtype_; }
  const Sizes& sizes() const { return sizes_; }
  void* address(std::int64_t position) const;

  double get(std::int64_t position) const;
  void set(std::int64_t position, double value);
  std::vector<double> values() const;
  /// The elements' bytes, for exact comparisons.
  std::vector<unsigned char> bytes() const;

  Array& assign(const std::vector<double>& values);
  /// Uniform in [low, high), rounded to the type.
  Array& randomize(unsigned seed, double low = -1, double high = 1);

  operator Operand() const;

 private:
  ScalarType dtype_;
  Sizes sizes_;
  Sizes strides_;
  std::int64_t count_ = 1;
  bool contiguous_ = true;
  mutable std::vector<unsigned char> memory_;
};

/// Up to four dimensions, of which one may be longer than a few vectors or empty.
Sizes random_sizes(std::mt19937& engine);
/// Contiguous half of the time; otherwise in any order of dimensions, with or without gaps.
Sizes random_strides(std::mt19937& engine, const Sizes& sizes);
/// The position in an array of sizes `from` that is broadcast to `position` in one of sizes `to`.
std::int64_t broadcast_position(std::int64_t position, const Sizes& to, const Sizes& from);

Operand integer_constant(std::int64_t value);

/// The distance from 1 to the next number of a floating type.
double epsilon(ScalarType type);
/// `value` as an element of `type` would hold it.
double rounded(ScalarType type, double value);
/// Whether |actual - expected| <= tolerance, or both are the same infinity, or both NaN.
testing::AssertionResult near(double actual, double expected, double tolerance);

/// Sets the thread count for its lifetime.
class Threads {
 public:
  explicit Threads(int count) { cpu::set_thread_count(count); }
  Threads(const Threads&) = delete;
  ~Threads() { cpu::set_thread_count(before_); }

 private:
  int before_ = cpu::thread_count();
};

/// Derive a suite from this and name it in ACCRUE_TEST_EVERY_TARGET; write its tests with TEST_P.
class KernelTest : public testing::TestWithParam<const cpu::Target*> {
 protected:
  static Status try_run(Op op, const std::vector<Operand>& writes,
                        const std::vector<Operand>& reads, const Params& params = {},
                        ScalarType compute = kFloat32);
  /// Fails the test unless the status is Ok.
  static void run(Op op, const std::vector<Operand>& writes, const std::vector<Operand>& reads,
                  const Params& params = {}, ScalarType compute = kFloat32);
};

std::vector<const cpu::Target*> every_target();

#define ACCRUE_TEST_EVERY_TARGET(Suite)                                   \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::ValuesIn(every_target()), \
                           [](const auto& target) { return target.param->name; })

}  // namespace accrue::detail::kernel::test
