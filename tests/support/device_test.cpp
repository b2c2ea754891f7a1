// The fixture for tests that must pass on every device.
#include "tests/support/device_test.h"

#include <cstdlib>

namespace accrue::test {

Device DeviceTest::device() {
  static const char* const name = std::getenv("ACCRUE_TEST_DEVICE");
  return name ? Device(name) : Device(kCPU);
}

TensorOptions DeviceTest::options(ScalarType type) { return TensorOptions(type).device(device()); }

Tensor DeviceTest::on_device(const Tensor& source) {
  Tensor moved = source.detach().to(device());
  if (source.requires_grad()) moved.requires_grad_();
  return moved;
}

Tensor DeviceTest::constant(const detail::Literal& values, ScalarType type) {
  return tensor(values, options(type));
}

Tensor DeviceTest::indices(const detail::Literal& values) { return constant(values, kInt64); }

Tensor DeviceTest::leaf(const detail::Literal& values, ScalarType type) {
  return constant(values, type).requires_grad_();
}

Tensor DeviceTest::random_leaf(IntArrayRef sizes, ScalarType type) {
  return randn(sizes, options(type)).requires_grad_();
}

void DeviceTest::SetUp() { manual_seed(0); }

void DeviceTest::TearDown() { synchronize(device()); }

}  // namespace accrue::test
