// Reading tensors back, and matchers for EXPECT_THAT. All take any device, type and layout.
#pragma once

#include <accrue/ops.h>
#include <gmock/gmock.h>

#include <vector>

namespace accrue::test {

/// The elements in row-major order, with a sparse tensor's zeros filled in.
std::vector<Scalar> elements(const Tensor& source);

template <class T>
std::vector<T> to_vector(const Tensor& source) {
  std::vector<T> values;
  for (const Scalar& element : elements(source)) values.push_back(element.to<T>());
  return values;
}

// An undefined tensor matches none of these. An element may differ from the expected one by
// tolerance * (1 + |expected|), and NaN matches only NaN.
using TensorMatcher = ::testing::Matcher<const Tensor&>;

/// The shape of the braces and their values, rounded to the tensor's type, as in
/// `Holds({{1, 2}, {3, 4}})`.
TensorMatcher Holds(const detail::Literal& expected, double tolerance = 0);
/// At least one element, and all of them this value.
TensorMatcher IsAll(double expected, double tolerance = 0);
/// The shape and values that `expected` has now. Its type may differ.
TensorMatcher IsCloseTo(const Tensor& expected, double tolerance = 1e-5);

}  // namespace accrue::test
