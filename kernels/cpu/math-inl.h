// Elementary functions of vectors. Those in f32 that networks spend time in are polynomials, good
// to a few units in the last place for every input; the rest call libm for each lane.
//
// The coefficients are minimax fits for relative error, on the interval that each comment gives.
#if defined(ACCRUE_KERNELS_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_MATH_INL_H
#undef ACCRUE_KERNELS_CPU_MATH_INL_H
#else
#define ACCRUE_KERNELS_CPU_MATH_INL_H
#endif

#include <cmath>
#include <limits>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

template <class T, class Function>
HWY_INLINE Vec<T> per_lane(Vec<T> a, Vec<T> b, Function function) {
  T first[Vec<T>::kLanes];
  T second[Vec<T>::kLanes];
  store(a, first);
  store(b, second);
  HWY_UNROLL(1)
  for (int i = 0; i < Vec<T>::kLanes; ++i) first[i] = function(first[i], second[i]);
  return load(first);
}

inline constexpr double kInverseRootTwo = 0.70710678118654752;
inline constexpr double kInverseRootTwoPi = 0.39894228040143268;

template <class T>
HWY_INLINE Vec<T> pow(Vec<T> x, Vec<T> power) {
  return per_lane(x, power, [](T a, T b) { return std::pow(a, b); });
}

template <class T>
HWY_INLINE Vec<T> atan2(Vec<T> y, Vec<T> x) {
  return per_lane(y, x, [](T a, T b) { return std::atan2(a, b); });
}

template <class T>
HWY_INLINE Vec<T> fmod(Vec<T> x, Vec<T> divisor) {
  return per_lane(x, divisor, [](T a, T b) { return std::fmod(a, b); });
}

/// Adding the least number whose neighbours are whole does the rounding.
template <class T>
HWY_INLINE Vec<T> rint(Vec<T> x) {
  const Vec<T> whole(1 / std::numeric_limits<T>::epsilon());
  return select(abs(x) < whole, copysign(abs(x) + whole - whole, x), x);
}

template <class T>
HWY_INLINE Vec<T> floor(Vec<T> x) {
  const Vec<T> nearest = rint(x);
  return select(nearest > x, nearest - Vec<T>(1), nearest);
}

template <class T>
HWY_INLINE Vec<T> trunc(Vec<T> x) {
  return copysign(floor(abs(x)), x);
}

#define ACCRUE_FROM_LIBM(name, expression)                            \
  template <class T>                                                  \
  HWY_INLINE Vec<T> name(Vec<T> lanes) {                              \
    return per_lane(lanes, lanes, [](T x, T) { return expression; }); \
  }
ACCRUE_FROM_LIBM(sin, std::sin(x))
ACCRUE_FROM_LIBM(cos, std::cos(x))
ACCRUE_FROM_LIBM(exp, std::exp(x))
ACCRUE_FROM_LIBM(log, std::log(x))
ACCRUE_FROM_LIBM(tanh, std::tanh(x))
ACCRUE_FROM_LIBM(erf, std::erf(x))
ACCRUE_FROM_LIBM(normal_cdf, std::erfc(-kInverseRootTwo* x) / 2)
ACCRUE_FROM_LIBM(normal_pdf, std::exp(-x* x / 2) * kInverseRootTwoPi)
#undef ACCRUE_FROM_LIBM

using Floats = Vec<float>;
using IntTag = hn::RebindToSigned<Floats::Tag>;
using Ints = hn::Vec<IntTag>;

HWY_INLINE Ints bits_of(Floats x) { return hn::BitCast(IntTag(), x.raw); }
HWY_INLINE Floats from_bits(Ints bits) { return hn::BitCast(Floats::Tag(), bits); }
HWY_INLINE Ints ints(std::int32_t value) { return hn::Set(IntTag(), value); }

/// min(x, limit) that keeps a NaN in x.
HWY_INLINE Floats at_most(Floats x, float limit) {
  return select(x > Floats(limit), Floats(limit), x);
}

/// Coefficients from the constant term up. Taking them in pairs halves the chain of dependent
/// steps.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float constant, Rest... rest) {
  const float c[] = {rest...};
  constexpr int kLast = (sizeof...(rest) - 1) / 2 * 2;
  Floats sum(c[sizeof...(rest) - 1]);
  if constexpr (sizeof...(rest) % 2 == 0) sum = fma(sum, x, Floats(c[kLast]));
  HWY_UNROLL(8)
  for (int i = kLast - 2; i >= 0; i -= 2)
    sum = fma(sum, x * x, fma(x, Floats(c[i + 1]), Floats(c[i])));
  return fma(sum, x, Floats(constant));
}

// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
inline constexpr float kLn2High = 355.0F / 512;
inline constexpr auto kLn2Low = static_cast<float>(0.69314718055994531 - kLn2High);

/// exp(high + low), for a `sum` of the two between -150 and 150.
HWY_INLINE Floats exp_of_parts(Floats high, Floats low, Floats sum) {
  const Floats shift(0x1.8p23F);  // adding it rounds to an integer, and leaves that in the low bits
  const Floats shifted = fma(sum, Floats(1.4426950408889634), shift);
  const Floats n = shifted - shift;
  const Floats r = fma(n, Floats(-kLn2Low), fma(n, Floats(-kLn2High), high) + low);
  // (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2
  const Floats p =
      polynomial(r, 0.49999994F, 0.166665211F, 0.041668281F, 0.0083686905F, 0.00138195115F);
  // 2^n as two normal factors, so that the last product overflows or underflows as it should.
  const Ints biased = hn::Add(hn::And(bits_of(shifted), ints(0x7FFFFF)), ints(254 - 0x400000));
  const Ints half = hn::ShiftRight<1>(biased);
  return (fma(r * r, p, r) + Floats(1)) * from_bits(hn::ShiftLeft<23>(half)) *
         from_bits(hn::ShiftLeft<23>(hn::Sub(biased, half)));
}

// Adding -0 changes no number, so the compiler drops it.
HWY_INLINE Floats exp_within_range(Floats x) { return exp_of_parts(x, Floats(-0.0F), x); }

HWY_INLINE Floats exp(Floats x) {
  // Masked attention scores are common, and some cores take a slow path to underflow.
  const Mask<float> vanishes = x < Floats(-104);
  const Floats safe = select(vanishes, Floats(0), at_most(x, 89));
  return select(vanishes, Floats(0), exp_within_range(safe));
}

/// exp(x) for x <= 0, in half the steps. It is 0 below `least`, which is at least -87. The relative
/// error is 3e-7 near 0 and grows to 2e-6. With kRough it is 1e-4, which is enough for bfloat16.
template <bool kRough>
HWY_INLINE Floats exp_of_negative(Floats x, float least) {
  const Floats log2_e(1.4426950408889634);
  const Floats shift(0x1.8p23F + 127);  // leaves a biased exponent in the low bits
  const Floats shifted = fma(x, log2_e, shift);
  const Floats r = fma(x, log2_e, shift - shifted);
  // (2^r - 1) / r for |r| <= 1/2
  Floats p;
  if constexpr (kRough) {
    p = fma(fma(r, Floats(0.0550089313F), Floats(0.242210968F)), r, Floats(0.693282928F));
  } else {
    p = fma(fma(r, Floats(0.00132647273F), Floats(0.00967151279F)), r, Floats(0.0555073374F));
    p = fma(fma(p, r, Floats(0.240222421F)), r, Floats(0.693146978F));
  }
  const Floats power = fma(p, r, Floats(1)) * from_bits(hn::ShiftLeft<23>(bits_of(shifted)));
  return hn::IfThenZeroElse((x < Floats(least)).raw, power.raw);
}

HWY_INLINE Floats log(Floats x) {
  using Limits = std::numeric_limits<float>;
  const Mask<float> subnormal = x < Floats(Limits::min());
  const Ints bits = bits_of(abs(select(subnormal, x * Floats(0x1p23F), x)));
  // x = 2^n * (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const Ints root_half = ints(0x3F3504F3);
  const Ints above = hn::Sub(bits, root_half);
  const Floats f = from_bits(hn::Add(hn::And(above, ints(0x7FFFFF)), root_half)) - Floats(1);
  const Floats n = Floats(hn::ConvertTo(Floats::Tag(), hn::ShiftRight<23>(above))) -
                   select(subnormal, Floats(23), Floats(0));
  // (log(1 + f) - f) / f^2
  const Floats p = polynomial(f, -0.5F, 0.333333313F, -0.250008196F, 0.200012386F, -0.166234002F,
                              0.142016709F, -0.131598547F, 0.12761572F, -0.0763476789F);
  const Floats result = fma(n, Floats(kLn2High), fma(f * f, p, n * Floats(kLn2Low)) + f);
  const Floats special = select(x == Floats(0), Floats(-Limits::infinity()),
                                select(x < Floats(0), Floats(Limits::quiet_NaN()), x));
  return select((x > Floats(0)) & is_finite(x), result, special);
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats a = at_most(abs(x), 10);
  const Floats s = a * a;
  // (tanh(a) / a - 1) / a^2 for a <= 0.625
  const Floats p =
      polynomial(s, -0.333332807F, 0.133314103F, -0.0537371412F, 0.0206308253F, -0.00569581287F);
  const Floats far = Floats(1) - Floats(2) / (exp_within_range(a + a) + Floats(1));
  return copysign(select(a < Floats(0.625F), fma(a * s, p, a), far), x);
}

/// exp(-a^2 / 2) for 0 <= a <= 15. Rounding the square would cost up to 50 units in the last place,
/// so the upper half of a's digits is squared exactly.
HWY_INLINE Floats gaussian(Floats a) {
  const Floats upper = from_bits(hn::And(bits_of(a), ints(~0xFFF)));
  const Floats high = Floats(-0.5F) * upper * upper;
  const Floats low = Floats(0.5F) * (upper - a) * (upper + a);
  return exp_of_parts(high, low, high + low);
}

/// The chance that a standard normal variable exceeds a, for 0 <= a <= 14.5.
HWY_INLINE Floats normal_tail(Floats a) {
  const Floats r = Floats(1) / (a + Floats(4));
  // tail(a) * (a + 4) / gaussian(a), in a / (a + 4) - 1/2
  const Floats p = polynomial(fma(a, r, Floats(-0.5F)), 0.755285144F, -1.21579325F, 1.54854524F,
                              -1.49217832F, 0.966565609F, -0.240997881F, -0.226431414F,
                              0.201222286F, 0.0547426492F, -0.0585383624F);
  return p * r * gaussian(a);
}

HWY_INLINE Floats normal_cdf(Floats x) {
  const Floats tail = normal_tail(at_most(abs(x), 14.5F));
  return select(x < Floats(0), tail, Floats(1) - tail);
}

HWY_INLINE Floats normal_pdf(Floats x) {
  return Floats(kInverseRootTwoPi) * gaussian(at_most(abs(x), 14.5F));
}

HWY_INLINE Floats erf(Floats x) {
  const Floats a = at_most(abs(x), 4);
  // erf(a) / a - 1 for a <= 1
  const Floats p = polynomial(a * a, 0.128379166F, -0.37612626F, 0.112835787F, -0.0268533472F,
                              0.0051871622F, -0.00079978531F, 7.80690316e-05F);
  const Floats far = fma(Floats(-2), normal_tail(a * Floats(2 * kInverseRootTwo)), Floats(1));
  return copysign(select(a < Floats(1), fma(a, p, a), far), x);
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
