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

DeviceTest::DeviceTest() {
  if (device().type() == kSim) {
    const std::string_view name = ::testing::UnitTest::GetInstance()->current_test_info()->name();
    machine_.emplace(sim::Options{.devices = 4,
                                  .seed = std::hash<std::string_view>()(name),
                                  .reuse_at_once = true,
                                  .locations = false});
  }
  const char* stream = std::getenv("ACCRUE_TEST_STREAM");
  if (!stream || std::string_view(stream) != "side") return;
  stream_.emplace(Stream(device()));
  current_.emplace(Device(device().type(), 0));
}

void DeviceTest::SetUp() { manual_seed(0); }

void DeviceTest::TearDown() {
  synchronize(device());
  EXPECT_EQ(current_device(device().type()), 0);
  if (!machine_) return;
  EXPECT_THAT(machine_->races(), ::testing::IsEmpty());
  EXPECT_EQ(machine_->counts(), machine_->counts(device().index())) << "Another device was used.";
}

}  // namespace accrue::test
