// The fixture for tests that must pass on every device. It brings the other helpers with it.
#pragma once

#include <accrue/accrue.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/diagnostics.h"
#include "tests/support/matchers.h"

namespace accrue::test {

/// Runs on the device that ACCRUE_TEST_DEVICE names, or on the CPU, so that one binary serves every
/// back end. Each test starts from the same random seed.
class DeviceTest : public ::testing::Test {
 public:
  static Device device();
  static TensorOptions options(ScalarType type = kFloat32);

  /// The same values on the device, without history. It requires grad if `source` does.
  static Tensor on_device(const Tensor& source);
  static Tensor constant(const detail::Literal& values, ScalarType type = kFloat32);
  static Tensor indices(const detail::Literal& values);
  /// These require grad.
  static Tensor leaf(const detail::Literal& values, ScalarType type = kFloat32);
  static Tensor random_leaf(IntArrayRef sizes, ScalarType type = kFloat32);

 protected:
  void SetUp() override;
  /// Fails the test if work that it queued met an error.
  void TearDown() override;
};

}  // namespace accrue::test
