// Tensors whose elements follow a rule: arange, linspace and eye.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/families/generators.h"
#include "runtime/ops/factory.h"
#include "runtime/tensor/launch.h"

namespace accrue {

using namespace detail;

namespace {

constexpr auto kLongest = static_cast<std::uint64_t>(INT64_MAX);

/// Exact, also where end - start does not fit an int64.
std::uint64_t steps_between(std::int64_t start, std::int64_t end, std::int64_t step) {
  const auto from = static_cast<std::uint64_t>(start);
  const auto to = static_cast<std::uint64_t>(end);
  const auto by = static_cast<std::uint64_t>(step);
  const std::uint64_t distance = step > 0 ? to - from : from - to;
  return distance == 0 ? 0 : (distance - 1) / (step > 0 ? by : 0 - by) + 1;
}

std::uint64_t steps_between(double start, double end, double step) {
  const double steps = std::ceil((end - start) / step);
  return steps < 0x1p63 ? static_cast<std::uint64_t>(steps) : kLongest + 1;
}

template <class T>
std::int64_t length_of_range(T start, T end, T step) {
  ACCRUE_CHECK(step != 0 && (step > 0 ? start <= end : start >= end), "arange: steps of ", step,
               " do not lead from ", start, " to ", end, ".");
  const std::uint64_t length = steps_between(start, end, step);
  ACCRUE_CHECK(length <= kLongest, "arange: the number of steps of ", step, " from ", start, " to ",
               end, " overflows.");
  return static_cast<std::int64_t>(length);
}

}  // namespace

Tensor arange(const Scalar& end, TensorOptions options) { return arange(0, end, 1, options); }

Tensor arange(const Scalar& start, const Scalar& end, TensorOptions options) {
  return arange(start, end, 1, options);
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, TensorOptions options) {
  const bool integers =
      !start.isFloatingPoint() && !end.isFloatingPoint() && !step.isFloatingPoint();
  const ScalarType type = integers && !options.has_dtype() ? kInt64 : options.dtype();
  ACCRUE_CHECK(type != kBool, "arange: a range cannot be of type bool.");
  const double limit = isFloatingType(type) || integers ? HUGE_VAL : 0x1p63;
  for (const Scalar* each : {&start, &end, &step}) {
    ACCRUE_CHECK(std::abs(each->toDouble()) < limit, "arange: the range from ", start, " to ", end,
                 " in steps of ", step, " does not fit type ", type, ".");
  }

  const std::int64_t length =
      integers || type == kInt64
          ? length_of_range(start.toLong(), end.toLong(), step.toLong())
          : length_of_range(start.toDouble(), end.toDouble(), step.toDouble());
  Tensor out = new_leaf("arange", length, options, type);
  if (isFloatingType(type)) {
    launch("arange", Op::Arange, {operand(out)}, {},
           kernel::ArangeParams<double>{start.toDouble(), step.toDouble()}, kFloat64);
  } else {
    launch("arange", Op::Arange, {operand(out)}, {},
           kernel::ArangeParams<std::int64_t>{start.toLong(), step.toLong()}, kInt64);
  }
  return out;
}

Tensor linspace(const Scalar& start, const Scalar& end, std::int64_t steps, TensorOptions options) {
  constexpr const char* kOp = "linspace";
  ACCRUE_CHECK(options.dtype() != kBool, "linspace: a range cannot be of type bool.");
  Tensor out = new_leaf(kOp, steps, options);
  // Integers are made of the integers nearest zero.
  const auto number = [&](const Scalar& x) {
    return isFloatingType(out.dtype()) ? x.toDouble() : std::trunc(x.toDouble());
  };
  const double step =
      steps > 1 ? (number(end) - number(start)) / static_cast<double>(steps - 1) : 0;
  const Tensor exact = allocate(kOp, steps, kFloat64, out.device());
  launch(kOp, Op::Arange, {operand(exact)}, {}, kernel::ArangeParams<double>{number(start), step},
         kFloat64);
  if (steps > 1) fill(kOp, exact[-1], number(end));
  copy(kOp, out, exact);
  return out;
}

Tensor eye(std::int64_t size, TensorOptions options) { return eye(size, size, options); }

Tensor eye(std::int64_t rows, std::int64_t columns, TensorOptions options) {
  Tensor out = new_leaf("eye", {rows, columns}, options);
  fill("eye", out, 0);
  fill("eye", alias(impl(out), std::min(rows, columns), columns + 1), 1);
  return out;
}

}  // namespace accrue
