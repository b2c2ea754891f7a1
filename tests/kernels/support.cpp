// Guarded arrays and calls for the kernel tests.
#include "tests/kernels/support.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/cpu/elements.h"

namespace accrue::detail::kernel::test {
namespace {

constexpr unsigned char kGuard = 0xFF;
constexpr std::size_t kGuardElements = 67;  // odd, so that the data is never aligned to a vector

}  // namespace

Array::Array(ScalarType dtype, Sizes sizes, Sizes strides)
    : dtype_(dtype), sizes_(std::move(sizes)), strides_(std::move(strides)) {
  const bool given = !strides_.empty();
  strides_.resize(sizes_.size());
  std::int64_t extent = 1;
  for (std::size_t d = sizes_.size(); d-- > 0;) {
    if (!given) strides_[d] = count_;
    if (sizes_[d] != 1 && strides_[d] != count_) contiguous_ = false;
    count_ *= sizes_[d];
    extent += (sizes_[d] - 1) * strides_[d];
  }
  if (count_ == 0) extent = 0;
  memory_.assign((extent + 2 * kGuardElements) * elementSize(dtype), kGuard);
}

Array::~Array() {
  if (memory_.empty()) return;
  const std::size_t size = elementSize(dtype_);
  if (contiguous_) {
    std::memset(&memory_[kGuardElements * size], kGuard, count_ * size);
  } else {
    for (std::int64_t i = 0; i < count_; ++i) std::memset(address(i), kGuard, size);
  }
  const bool uniform = std::memcmp(memory_.data(), &memory_[1], memory_.size() - 1) == 0;
  EXPECT_TRUE(uniform && memory_[0] == kGuard) << "a kernel wrote outside an array";
}

void* Array::address(std::int64_t position) const {
  std::int64_t offset = contiguous_ ? position : 0;
  for (std::size_t d = contiguous_ ? 0 : sizes_.size(); d-- > 0;) {
    offset += position % sizes_[d] * strides_[d];
    position /= sizes_[d];
  }
  return &memory_[(kGuardElements + offset) * elementSize(dtype_)];
}

double Array::get(std::int64_t position) const {
  if (dtype_ == kBool) return *static_cast<const unsigned char*>(address(position));
  return cpu::with_type(dtype_, [&]<class T>(T) {
    return cpu::cast<double>(*static_cast<const T*>(address(position)));
  });
}

void Array::set(std::int64_t position, double value) {
  cpu::with_type(dtype_,
                 [&]<class T>(T) { *static_cast<T*>(address(position)) = cpu::cast<T>(value); });
}

std::vector<double> Array::values() const {
  std::vector<double> result(count_);
  for (std::int64_t i = 0; i < count_; ++i) result[i] = get(i);
  return result;
}

std::vector<unsigned char> Array::bytes() const {
  const std::size_t size = elementSize(dtype_);
  std::vector<unsigned char> result(count_ * size);
  for (std::int64_t i = 0; i < count_; ++i) std::memcpy(&result[i * size], address(i), size);
  return result;
}

Array& Array::assign(const std::vector<double>& values) {
  EXPECT_EQ(std::ssize(values), count_);
  for (std::int64_t i = 0; i < count_; ++i) set(i, values.at(i));
  return *this;
}

Array& Array::randomize(unsigned seed, double low, double high) {
  std::mt19937_64 engine(seed);
  for (std::int64_t i = 0; i < count_; ++i) {
    set(i, low + (high - low) * static_cast<double>(engine() >> 11) * 0x1p-53);
  }
  return *this;
}

Array::operator Operand() const {
  Operand operand;
  operand.data = count_ == 0 ? nullptr : address(0);
  operand.sizes = sizes_.data();
  operand.strides = strides_.data();
  operand.count = count_;
  operand.rank = static_cast<std::int32_t>(sizes_.size());
  operand.dtype = dtype_;
  operand.kind = contiguous_ ? Operand::Kind::Contiguous : Operand::Kind::Strided;
  return operand;
}

Sizes random_sizes(std::mt19937& engine) {
  Sizes sizes(engine() % 5);
  for (std::int64_t& size : sizes) size = static_cast<std::int64_t>(1 + engine() % 6);
  if (!sizes.empty()) {
    const std::size_t chosen = engine() % sizes.size();
    sizes[chosen] = engine() % 16 == 0 ? 0 : static_cast<std::int64_t>(engine() % 70);
  }
  return sizes;
}

Sizes random_strides(std::mt19937& engine, const Sizes& sizes) {
  if (engine() % 2 == 0) return {};
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), engine);
  Sizes strides(sizes.size());
  std::int64_t next = 1;
  for (const std::size_t d : order) {
    strides[d] = next + (engine() % 4 == 0 ? 1 : 0);
    next = strides[d] * std::max<std::int64_t>(sizes[d], 1);
  }
  return strides;
}

std::int64_t broadcast_position(std::int64_t position, const Sizes& to, const Sizes& from) {
  std::int64_t result = 0;
  std::int64_t step = 1;
  for (std::size_t back = 1; back <= from.size(); ++back) {
    const std::int64_t size = from[from.size() - back];
    if (size != 1) result += position % size * step;
    position /= to[to.size() - back];
    step *= size;
  }
  return result;
}

Operand integer_constant(std::int64_t value) {
  Operand operand = constant_operand(0);
  operand.value = {.integer = value};
  operand.dtype = kInt64;
  return operand;
}

double epsilon(ScalarType type) {
  switch (type) {
    case kFloat16: return 0x1p-10;
    case kBFloat16: return 0x1p-7;
    case kFloat32: return 0x1p-23;
    default: return 0x1p-52;
  }
}

double rounded(ScalarType type, double value) {
  return cpu::with_type(type, [&]<class T>(T) { return cpu::cast<double>(cpu::cast<T>(value)); });
}

testing::AssertionResult near(double actual, double expected, double tolerance) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected)) ||
      (std::isfinite(expected) && std::abs(actual - expected) <= tolerance)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << actual << " is not within " << tolerance << " of " << expected;
}

Status KernelTest::try_run(Op op, const std::vector<Operand>& writes,
                           const std::vector<Operand>& reads, const Params& params,
                           ScalarType compute) {
  return GetParam()->table[op]({writes, reads, params, compute});
}

void KernelTest::run(Op op, const std::vector<Operand>& writes, const std::vector<Operand>& reads,
                     const Params& params, ScalarType compute) {
  EXPECT_EQ(try_run(op, writes, reads, params, compute).code, Status::Ok);
}

std::vector<const cpu::Target*> every_target() {
  std::vector<const cpu::Target*> all;
  for (const cpu::Target& target : cpu::targets()) all.push_back(&target);
  return all;
}

}  // namespace accrue::detail::kernel::test
