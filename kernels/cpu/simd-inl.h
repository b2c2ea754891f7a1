// Vec<float> and Vec<double>: Highway's vectors behind the operators that functors are written in.
#if defined(ACCRUE_KERNELS_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_SIMD_INL_H
#undef ACCRUE_KERNELS_CPU_SIMD_INL_H
#else
#define ACCRUE_KERNELS_CPU_SIMD_INL_H
#endif

#include <accrue/dtype.h>
#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#ifndef ACCRUE_FN
#define ACCRUE_FN HWY_INLINE
// Instrumenting a copy of every tail would be most of a sanitizer build's time.
#if HWY_IS_DEBUG_BUILD
#define ACCRUE_TAIL_FN HWY_NOINLINE
#else
#define ACCRUE_TAIL_FN HWY_INLINE
#endif
#endif

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct Vec {
  using Tag = hn::ScalableTag<T>;
  using Raw = hn::Vec<Tag>;
  static constexpr std::int64_t kLanes = hn::MaxLanes(Tag());

  HWY_INLINE Vec() : raw(hn::Zero(Tag())) {}
  HWY_INLINE Vec(Raw value) : raw(value) {}
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  HWY_INLINE explicit Vec(Number value) : raw(hn::Set(Tag(), static_cast<T>(value))) {}

  Raw raw;
};

template <class T>
struct Mask {
  hn::Mask<hn::ScalableTag<T>> raw;
};

/// The type in which elements of `Stored` are computed.
template <class Stored>
using Wide = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

#define ACCRUE_BINARY(Result, name, op)           \
  template <class T>                              \
  HWY_INLINE Result<T> name(Vec<T> a, Vec<T> b) { \
    return {hn::op(a.raw, b.raw)};                \
  }
ACCRUE_BINARY(Vec, operator+, Add)
ACCRUE_BINARY(Vec, operator-, Sub)
ACCRUE_BINARY(Vec, operator*, Mul)
ACCRUE_BINARY(Vec, operator/, Div)
ACCRUE_BINARY(Vec, min, Min)  // With a NaN, min and max give either operand.
ACCRUE_BINARY(Vec, max, Max)
ACCRUE_BINARY(Vec, copysign, CopySign)
ACCRUE_BINARY(Mask, operator==, Eq)
ACCRUE_BINARY(Mask, operator<, Lt)
ACCRUE_BINARY(Mask, operator<=, Le)
ACCRUE_BINARY(Mask, operator>, Gt)
ACCRUE_BINARY(Mask, operator>=, Ge)
#undef ACCRUE_BINARY

// clang-format off
template <class T> HWY_INLINE Vec<T> operator-(Vec<T> a) { return hn::Neg(a.raw); }
template <class T> HWY_INLINE Vec<T> abs(Vec<T> a) { return hn::AndNot(Vec<T>(-0.0).raw, a.raw); }
template <class T> HWY_INLINE Vec<T> sqrt(Vec<T> a) { return hn::Sqrt(a.raw); }
template <class T> HWY_INLINE Mask<T> is_nan(Vec<T> a) { return {hn::IsNaN(a.raw)}; }
template <class T> HWY_INLINE Mask<T> is_finite(Vec<T> a) { return {hn::IsFinite(a.raw)}; }
template <class T> HWY_INLINE Mask<T> operator!(Mask<T> a) { return {hn::Not(a.raw)}; }
template <class T> HWY_INLINE Mask<T> operator&(Mask<T> a, Mask<T> b) { return {hn::And(a.raw, b.raw)}; }
template <class T> HWY_INLINE Mask<T> operator|(Mask<T> a, Mask<T> b) { return {hn::Or(a.raw, b.raw)}; }
template <class T> HWY_INLINE bool any(Mask<T> a) { return !hn::AllFalse(hn::ScalableTag<T>(), a.raw); }
// clang-format on

/// a * b + c, rounded once on targets that have the instruction.
template <class T>
HWY_INLINE Vec<T> fma(Vec<T> a, Vec<T> b, Vec<T> c) {
  return hn::MulAdd(a.raw, b.raw, c.raw);
}

template <class T>
HWY_INLINE Vec<T> select(Mask<T> mask, Vec<T> yes, Vec<T> no) {
  return hn::IfThenElse(mask.raw, yes.raw, no.raw);
}

/// The first `count` lanes of `a`, then those of `rest`.
template <class T>
HWY_INLINE Vec<T> keep_first(Vec<T> a, std::int64_t count, Vec<T> rest = Vec<T>()) {
  return hn::IfThenElse(hn::FirstN(hn::ScalableTag<T>(), static_cast<std::size_t>(count)), a.raw,
                        rest.raw);
}

template <class T>
HWY_INLINE T sum_of_lanes(Vec<T> a) {
  return hn::GetLane(hn::SumOfLanes(hn::ScalableTag<T>(), a.raw));
}

template <class T>
HWY_INLINE T max_of_lanes(Vec<T> a) {
  return hn::GetLane(hn::MaxOfLanes(hn::ScalableTag<T>(), a.raw));
}

// Conversions between vectors and their bits in memory.
template <class Stored>
struct Packing {
  using Bits = Stored;
  static HWY_INLINE Vec<Stored> widen(typename Vec<Stored>::Raw bits) { return bits; }
  static HWY_INLINE typename Vec<Stored>::Raw narrow(Vec<Stored> value) { return value.raw; }
};

using HalfBitsTag = hn::Rebind<std::uint16_t, Vec<float>::Tag>;

// Highway's own narrowing truncates in some versions.
template <>
struct Packing<BFloat16> {
  using Bits = std::uint16_t;
  static HWY_INLINE Vec<float> widen(hn::Vec<HalfBitsTag> bits) {
    const hn::RebindToUnsigned<Vec<float>::Tag> words;
    return hn::BitCast(Vec<float>::Tag(), hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
  }
  static HWY_INLINE hn::Vec<HalfBitsTag> narrow(Vec<float> value) {
    const hn::RebindToUnsigned<Vec<float>::Tag> words;
    const auto bits = hn::BitCast(words, value.raw);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), odd));
    const auto result =
        hn::IfThenElse(hn::RebindMask(words, is_nan(value).raw), hn::Set(words, 0x7FC0), rounded);
    return hn::DemoteTo(HalfBitsTag(), hn::BitCast(hn::RebindToSigned<Vec<float>::Tag>(), result));
  }
};

// Highway's emulation loses infinities and rounding, so it is used only where hardware converts.
template <>
struct Packing<Half> {
  using Bits = std::uint16_t;
#if HWY_TARGET <= HWY_AVX2 || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)
  using HalfTag = hn::Rebind<hwy::float16_t, Vec<float>::Tag>;
  static HWY_INLINE Vec<float> widen(hn::Vec<HalfBitsTag> bits) {
    return hn::PromoteTo(Vec<float>::Tag(), hn::BitCast(HalfTag(), bits));
  }
  static HWY_INLINE hn::Vec<HalfBitsTag> narrow(Vec<float> value) {
    const Vec<float> plain_nan = copysign(Vec<float>(__builtin_nanf("")), value);
    return narrow_with_payload(select(is_nan(value), plain_nan, value));
  }
  /// Quicker, but a NaN may have other bits than Half's constructor gives it.
  static HWY_INLINE hn::Vec<HalfBitsTag> narrow_with_payload(Vec<float> value) {
    return hn::BitCast(HalfBitsTag(), hn::DemoteTo(HalfTag(), value.raw));
  }
#else
  static HWY_NOINLINE Vec<float> widen(hn::Vec<HalfBitsTag> bits) {
    Bits from[Vec<float>::kLanes];
    float to[Vec<float>::kLanes];
    hn::StoreU(bits, HalfBitsTag(), from);
    for (int i = 0; i < Vec<float>::kLanes; ++i) to[i] = std::bit_cast<Half>(from[i]);
    return hn::LoadU(Vec<float>::Tag(), to);
  }
  static HWY_NOINLINE hn::Vec<HalfBitsTag> narrow(Vec<float> value) {
    float from[Vec<float>::kLanes];
    Bits to[Vec<float>::kLanes];
    hn::StoreU(value.raw, Vec<float>::Tag(), from);
    for (int i = 0; i < Vec<float>::kLanes; ++i) to[i] = Half(from[i]).bits;
    return hn::LoadU(HalfBitsTag(), to);
  }
  static HWY_INLINE hn::Vec<HalfBitsTag> narrow_with_payload(Vec<float> value) {
    return narrow(value);
  }
#endif
};

// Partial vectors move in pieces of a half, a quarter and so on. Unlike masked moves, these never
// touch a neighbour, are quick on every vendor's cores, and forward from a store to the next load.
template <class D>
ACCRUE_TAIL_FN hn::Vec<D> load_pieces(D d, [[maybe_unused]] const hn::TFromD<D>* from,
                                      [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    const std::int64_t piece = count & std::int64_t{hn::MaxLanes(hn::Half<D>())};
    const auto rest = load_pieces(half, from + piece, count - piece);
    return piece != 0 ? hn::Combine(d, rest, hn::LoadU(half, from)) : hn::ZeroExtendVector(d, rest);
  }
#endif
  return hn::Zero(d);
}

template <class D>
ACCRUE_TAIL_FN void store_pieces([[maybe_unused]] hn::Vec<D> value, D /*d*/,
                                 [[maybe_unused]] hn::TFromD<D>* to,
                                 [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    const std::int64_t piece = count & std::int64_t{hn::MaxLanes(hn::Half<D>())};
    auto rest = hn::LowerHalf(half, value);
    if (piece != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, value);
    }
    store_pieces(rest, half, to + piece, count - piece);
  }
#endif
}

/// Stands for the count of a whole vector, so that one generic body serves a loop and its tail.
struct Whole {};

template <class T>
HWY_INLINE Vec<T> keep_first(Vec<T> a, Whole /*count*/, Vec<T> /*rest*/ = Vec<T>()) {
  return a;
}

/// Loads and widens float, double, Half or BFloat16. A numeric count is less than a whole vector;
/// the other lanes are then 0.
template <class Stored, class Count = Whole>
HWY_INLINE Vec<Wide<Stored>> load(const Stored* from, [[maybe_unused]] Count count = {}) {
  using Bits = typename Packing<Stored>::Bits;
  const hn::Rebind<Bits, typename Vec<Wide<Stored>>::Tag> d;
  if constexpr (std::is_same_v<Count, Whole>) {
    return Packing<Stored>::widen(hn::LoadU(d, reinterpret_cast<const Bits*>(from)));
  } else {
    return Packing<Stored>::widen(load_pieces(d, reinterpret_cast<const Bits*>(from), count));
  }
}

/// Narrows to the same bits as Stored's constructor, and stores.
template <class Stored, class Count = Whole>
HWY_INLINE void store(Vec<Wide<Stored>> value, Stored* to, [[maybe_unused]] Count count = {}) {
  using Bits = typename Packing<Stored>::Bits;
  const hn::Rebind<Bits, typename Vec<Wide<Stored>>::Tag> d;
  if constexpr (std::is_same_v<Count, Whole>) {
    hn::StoreU(Packing<Stored>::narrow(value), d, reinterpret_cast<Bits*>(to));
  } else {
    store_pieces(Packing<Stored>::narrow(value), d, reinterpret_cast<Bits*>(to), count);
  }
}

/// Calls body(i, Whole()) for each whole Vec<T> in [0, count), then body(i, rest) for any rest.
template <class T, class Body>
HWY_INLINE void for_each_vector(std::int64_t count, const Body& body) {
  constexpr std::int64_t kLanes = Vec<T>::kLanes;
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole());
  if constexpr (kLanes > 1) {
    if (i < count) body(i, count - i);
  }
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
