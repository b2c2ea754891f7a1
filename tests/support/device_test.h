// The fixture for tests that must pass on every device. It brings the other helpers with it.
#pragma once

#include <accrue/accrue.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include "tests/support/diagnostics.h"
#include "tests/support/matchers.h"

namespace accrue::test {

/// Runs on the device that ACCRUE_TEST_DEVICE names, or on the CPU, so that one binary serves every
/// back end. Device 0 stays current. With ACCRUE_TEST_STREAM=side, work goes to a new stream. Each
/// test starts from the same random seed, and on "sim" has a machine of its own.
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
  DeviceTest();

  void SetUp() override;
  /// Fails the test if its work met an error, raced, or touched another device.
  void TearDown() override;

 private:
  std::optional<sim::Machine> machine_;
  std::optional<StreamGuard> stream_;
  std::optional<DeviceGuard> current_;
};

}  // namespace accrue::test
