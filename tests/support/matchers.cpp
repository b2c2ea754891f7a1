// Reading tensors back, and matchers for them. Elements are walked and converted here, so that a
// fault in the copy kernels cannot hide the same fault in the operation under test.
#include "tests/support/matchers.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <utility>

namespace accrue::test {
namespace {

using Dimensions = std::vector<std::int64_t>;

Scalar element_at(const void* data, ScalarType type, std::int64_t offset) {
  switch (type) {
    case kBool: return static_cast<const bool*>(data)[offset];
    case kUInt8: return static_cast<const std::uint8_t*>(data)[offset];
    case kInt8: return static_cast<const std::int8_t*>(data)[offset];
    case kInt32: return static_cast<const std::int32_t*>(data)[offset];
    case kInt64: return static_cast<const std::int64_t*>(data)[offset];
    case kFloat16: return static_cast<const Half*>(data)[offset];
    case kBFloat16: return static_cast<const BFloat16*>(data)[offset];
    case kFloat32: return double{static_cast<const float*>(data)[offset]};
    default: return static_cast<const double*>(data)[offset];
  }
}

double rounded(double value, ScalarType type) {
  switch (type) {
    case kFloat16: return Half(static_cast<float>(value));
    case kBFloat16: return BFloat16(static_cast<float>(value));
    case kFloat32: return static_cast<float>(value);
    default: return value;
  }
}

bool agree(double actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
}

class ValuesMatcher : public ::testing::MatcherInterface<const Tensor&> {
 public:
  /// Without `sizes`, every element is compared with the one value.
  ValuesMatcher(std::optional<Dimensions> sizes, const std::vector<Scalar>& values,
                double tolerance)
      : sizes_(std::move(sizes)), tolerance_(tolerance) {
    for (const Scalar& value : values) values_.push_back(value.toDouble());
  }

  bool MatchAndExplain(const Tensor& actual, ::testing::MatchResultListener* why) const override {
    if (!actual.defined()) {
      *why << "which is undefined";
      return false;
    }
    if (sizes_ ? !actual.sizes().equals(*sizes_) : actual.numel() == 0) {
      *why << "whose shape is " << actual.sizes();
      return false;
    }
    const std::vector<double> found = to_vector<double>(actual);
    for (std::size_t i = 0; i < found.size(); ++i) {
      const double expected = rounded(values_[sizes_ ? i : 0], actual.scalar_type());
      if (!agree(found[i], expected, tolerance_)) {
        *why << "whose element " << i << " is " << ::testing::PrintToString(found[i]) << ", not "
             << ::testing::PrintToString(expected);
        return false;
      }
    }
    return true;
  }

  void DescribeTo(std::ostream* out) const override {
    if (sizes_) {
      *out << "has shape " << IntArrayRef(*sizes_) << " and holds "
           << ::testing::PrintToString(values_);
    } else {
      *out << "is " << values_[0] << " everywhere";
    }
    if (tolerance_ > 0) *out << ", to within " << tolerance_;
  }

 private:
  std::optional<Dimensions> sizes_;
  std::vector<double> values_;
  double tolerance_;
};

}  // namespace

std::vector<Scalar> elements(const Tensor& source) {
  const Tensor host = (source.is_sparse() ? source.detach().to_dense() : source.detach()).to(kCPU);
  const IntArrayRef sizes = host.sizes();
  const IntArrayRef strides = host.strides();
  std::vector<Scalar> values;
  for (std::int64_t flat = 0, count = host.numel(); flat < count; ++flat) {
    std::int64_t offset = 0;
    std::int64_t rest = flat;
    for (std::size_t dim = sizes.size(); dim-- > 0; rest /= sizes[dim]) {
      offset += rest % sizes[dim] * strides[dim];
    }
    values.push_back(element_at(host.data_ptr(), host.scalar_type(), offset));
  }
  return values;
}

TensorMatcher Holds(const detail::Literal& expected, double tolerance) {
  return TensorMatcher(new ValuesMatcher(expected.sizes, expected.values, tolerance));
}

TensorMatcher IsAll(double expected, double tolerance) {
  return TensorMatcher(new ValuesMatcher(std::nullopt, {expected}, tolerance));
}

TensorMatcher IsCloseTo(const Tensor& expected, double tolerance) {
  return TensorMatcher(new ValuesMatcher(expected.sizes().vec(), elements(expected), tolerance));
}

}  // namespace accrue::test
