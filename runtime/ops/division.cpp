// Division that rounds, and remainders.
#include <accrue/grad_mode.h>

#include "runtime/graph/recorder.h"
#include "runtime/ops/arithmetic.h"
#include "runtime/ops/require.h"

namespace accrue {

using namespace detail;

namespace {

enum class Towards : std::uint8_t { Zero, Floor };

void check_divisor(const char* op, const Scalar& divisor) {
  ACCRUE_CHECK(divisor.toBool(), op, ": an integer is divided by zero.");
}

void check_divisor(const char* /*op*/, const Tensor& divisor) {
  require_all("div, fmod or remainder: an integer is divided by zero", divisor != 0, divisor);
}

/// Both operands in the type of the arithmetic, and without history.
struct Division {
  template <class Divisor>
  Division(const char* name, const Tensor& dividend, const Divisor& divisor)
      : op(name), type(result_type(argument(op, dividend), argument(op, divisor))) {
    ACCRUE_CHECK(type != kBool, op, ": bool tensors are not supported.");
    if (!isFloatingType(type)) check_divisor(op, divisor);
    a = dividend.detach().to(compute_type(type));
    if constexpr (std::is_same_v<Divisor, Tensor>) {
      b = divisor.detach().to(a.dtype());
    } else {
      b = full({}, divisor, a.options());
    }
  }

  /// Where the remainder of rounding towards zero is not that of rounding down.
  Tensor overshoots(const Tensor& rest) const { return (rest != 0) & ((rest < 0) != (b < 0)); }

  Tensor rest(Towards end) const {
    // As in libtorch, a number is first rounded to a half-precision dividend's type.
    const Tensor period = isFloatingType(type) ? b.to(type).to(b.dtype()) : b;
    const Tensor left = pointwise(op, Op::Fmod, a, period);
    return (end == Towards::Zero ? left : where(overshoots(left), left + period, left)).to(type);
  }

  Tensor quotient(Towards end) const {
    if (end == Towards::Zero) return pointwise(op, Op::Quotient, a, b).to(type);
    // From the exact remainder: a / b may round up to a whole number, as 1 / 0.1 does.
    const Tensor left = pointwise(op, Op::Fmod, a, b);
    const Tensor whole = isFloatingType(type) ? where(b == 0, a / b, ((a - left) / b).round())
                                              : pointwise(op, Op::Quotient, a, b);
    return (whole - overshoots(left).to(whole.dtype())).to(type);
  }

  const char* op;
  ScalarType type;
  Tensor a;
  Tensor b;
};

template <class Divisor>
Tensor whole_quotient(const char* op, const Tensor& a, const Divisor& b, Towards end) {
  Tensor out = Division(op, a, b).quotient(end);
  if (Recorder rec{out, a, b}) {
    rec.attach("DivBackward2", [](const Tensor& grad, InputGrads& grads) {
      for (const std::size_t i : {0, 1}) {
        if (grads.needs(i)) grads[i] = zeros_like(grad);
      }
    });
  }
  return out;
}

template <class Divisor>
Tensor divide_rounding(const Tensor& a, const Divisor& b, std::optional<std::string_view> mode) {
  if (!mode) return div(a, b);
  ACCRUE_CHECK(*mode == "floor" || *mode == "trunc", "div: the rounding mode is \"", *mode,
               "\". Pass \"floor\" or \"trunc\".");
  return whole_quotient("div", a, b, *mode == "floor" ? Towards::Floor : Towards::Zero);
}

template <class Divisor>
Tensor rest_of(const char* op, const char* name, const Tensor& a, const Divisor& b, Towards end) {
  const Division division(op, a, b);
  Tensor out = division.rest(end);
  if (Recorder rec{out, a, b}) {
    rec.attach(name, [times = rec.save_constant(rec.needs(1) ? division.quotient(end) : Tensor())](
                         const Tensor& grad, InputGrads& grads) {
      if (grads.needs(0)) grads[0] = grad;
      if (grads.needs(1)) grads[1] = -grad * grads.load(times);
    });
  }
  return out;
}

}  // namespace

Tensor Tensor::div(const Tensor& other, std::optional<std::string_view> rounding_mode) const {
  return divide_rounding(*this, other, rounding_mode);
}
Tensor Tensor::div(const Scalar& other, std::optional<std::string_view> rounding_mode) const {
  return divide_rounding(*this, other, rounding_mode);
}

Tensor Tensor::floor_divide(const Tensor& other) const {
  return whole_quotient("floor_divide", *this, other, Towards::Floor);
}
Tensor Tensor::floor_divide(const Scalar& other) const {
  return whole_quotient("floor_divide", *this, other, Towards::Floor);
}

Tensor Tensor::fmod(const Tensor& other) const {
  return rest_of("fmod", "FmodBackward1", *this, other, Towards::Zero);
}
Tensor Tensor::fmod(const Scalar& other) const {
  return rest_of("fmod", "FmodBackward0", *this, other, Towards::Zero);
}

Tensor Tensor::remainder(const Tensor& other) const {
  return rest_of("remainder", "RemainderBackward1", *this, other, Towards::Floor);
}
Tensor Tensor::remainder(const Scalar& other) const {
  return rest_of("remainder", "RemainderBackward0", *this, other, Towards::Floor);
}

}  // namespace accrue
