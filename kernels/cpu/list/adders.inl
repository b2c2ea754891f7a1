// The loops behind every accumulation on the CPU. A stored NaN may have any payload.
#include <cmath>
#include <limits>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/list/adders-inl.h"
#include "kernels/cpu/list/driver-inl.h"
#include "kernels/cpu/strided-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

/// Adds kCount elements at a time. This form is for the target with single lanes.
template <class Sum, class Term>
struct Block {
  using T = Wide<Sum>;
  static constexpr std::int64_t kCount = 1;

  static HWY_INLINE void add(Sum* sums, const Term* terms, Vec<T> factor) {
    store(fma(factor, Vec<T>(cast<T>(*terms)), load(sums)), sums);
  }
};

#if HWY_TARGET != HWY_SCALAR
using Floats = Vec<float>::Tag;
using HalfOfFloats = hn::Half<Floats>;

template <class Term>
HWY_INLINE Vec<float> load_floats(const Term* terms) {
  if constexpr (std::is_same_v<Term, double>) {
    return hn::Combine(Floats(),
                       hn::DemoteTo(HalfOfFloats(), load(terms + Vec<double>::kLanes).raw),
                       hn::DemoteTo(HalfOfFloats(), load(terms).raw));
  } else {
    return load(terms);
  }
}

template <class Term>
struct Block<float, Term> {
  static constexpr std::int64_t kCount = Vec<float>::kLanes;

  static HWY_INLINE void add(float* sums, const Term* terms, Vec<float> factor) {
    store(fma(factor, load_floats(terms), load(sums)), sums);
  }
};

template <class Term>
struct Block<double, Term> {
  static constexpr std::int64_t kCount = Vec<Wide<Term>>::kLanes;

  static HWY_INLINE void add(double* sums, const Term* terms, Vec<double> factor) {
    const auto add_to = [&](double* to, Vec<double> term)
                            HWY_ATTR { store(fma(factor, term, load(to)), to); };
    const Vec<double>::Tag doubles;
    if constexpr (std::is_same_v<Term, double>) {
      add_to(sums, load(terms));
    } else if constexpr (std::is_same_v<Term, float>) {
      add_to(sums, hn::PromoteTo(doubles, hn::LoadU(HalfOfFloats(), terms)));
      add_to(sums + kCount / 2,
             hn::PromoteTo(doubles, hn::LoadU(HalfOfFloats(), terms + kCount / 2)));
    } else {
      const auto term = load(terms).raw;
      add_to(sums, hn::PromoteTo(doubles, hn::LowerHalf(HalfOfFloats(), term)));
      add_to(sums + kCount / 2, hn::PromoteTo(doubles, hn::UpperHalf(HalfOfFloats(), term)));
    }
  }
};

template <class Term>
struct Block<Half, Term> {
  static constexpr std::int64_t kCount = Vec<float>::kLanes;

  static HWY_INLINE void add(Half* sums, const Term* terms, Vec<float> factor) {
    const Vec<float> sum = fma(factor, load_floats(terms), load(sums));
    hn::StoreU(Packing<Half>::narrow_with_payload(sum), HalfBitsTag(), &sums->bits);
  }
};

/// A bf16 is half of a float's word. Even and odd elements are added apart, each within its word,
/// and rounded together as 16-bit halves. That takes half the instructions of converting them.
template <class Term>
struct Block<BFloat16, Term> {
  static constexpr std::int64_t kCount = 2 * Vec<float>::kLanes;
  using Words = hn::RebindToUnsigned<Floats>;
  using Halves = hn::Repartition<std::uint16_t, Floats>;

  struct Pair {
    Vec<float> even;
    Vec<float> odd;
  };

  template <class Stored>
  static HWY_INLINE Pair load_pair(const Stored* from) {
    if constexpr (std::is_same_v<Stored, BFloat16>) {
      const auto words = hn::BitCast(Words(), hn::LoadU(Halves(), &from->bits));
      return {hn::BitCast(Floats(), hn::ShiftLeft<16>(words)),
              hn::BitCast(Floats(), hn::And(words, hn::Set(Words(), 0xFFFF0000U)))};
    } else {
      const auto low = load_floats(from).raw, high = load_floats(from + kCount / 2).raw;
      return {hn::ConcatEven(Floats(), high, low), hn::ConcatOdd(Floats(), high, low)};
    }
  }

  /// The upper half of each word of `upper`, and the lower half of each of `lower`.
  static HWY_INLINE hn::Vec<Halves> merge(hn::Vec<Words> upper, hn::Vec<Words> lower) {
    return hn::BitCast(Halves(), hn::IfVecThenElse(hn::Set(Words(), 0xFFFF0000U), upper, lower));
  }

  static HWY_INLINE void add(BFloat16* sums, const Term* terms, Vec<float> factor) {
    const Pair sum = load_pair(sums), term = load_pair(terms);
    const auto even = hn::BitCast(Words(), fma(factor, term.even, sum.even).raw);
    const auto odd = hn::BitCast(Words(), fma(factor, term.odd, sum.odd).raw);
    const auto set = [](std::uint16_t bits) HWY_ATTR { return hn::Set(Halves(), bits); };
    const auto kept = merge(odd, hn::ShiftRight<16>(even));
    const auto lost = merge(hn::ShiftLeft<16>(odd), even);
    // To the nearest, and a tie to the even one.
    auto up = hn::Gt(hn::OrAnd(lost, kept, set(1)), set(0x8000));
    // Rounding up could carry a NaN's payload into its sign. One that came from a bf16 has none.
    if constexpr (!std::is_same_v<Term, BFloat16>) {
      up = hn::And(up, hn::Lt(hn::Add(kept, kept), set(0xFF00)));
    }
    hn::StoreU(hn::IfThenElse(up, hn::Add(kept, set(1)), kept), Halves(), &sums->bits);
  }
};
#endif

/// Less than a block, with the same arithmetic.
template <class Sum, class Term>
HWY_NOINLINE void add_rest(Sum* sums, const Term* terms, std::int64_t count, double scale) {
  using T = Wide<Sum>;
  const auto add = [&](const auto* from) HWY_ATTR {
    for_each_vector<T>(count, [&](std::int64_t i, auto n) HWY_ATTR {
      store(fma(Vec<T>(scale), load(from + i, n), load(sums + i, n)), sums + i, n);
    });
  };
  if constexpr (std::is_same_v<Wide<Term>, T>) {
    add(terms);
  } else {
    T converted[Block<Sum, Term>::kCount] = {};
    for (std::int64_t i = 0; i < count; ++i) converted[i] = cast<T>(terms[i]);
    add(converted);
  }
}

template <std::int64_t kCount, class T>
HWY_INLINE void prefetch_after(const T* from) {
  constexpr std::size_t kLine = 64, kAhead = 2048;
  for (std::size_t at = 0; at < kCount * sizeof(T); at += kLine) {
    __builtin_prefetch(reinterpret_cast<const char*>(from) + kAhead + at);
  }
}

template <class Sum, class Term>
HWY_INLINE void add_inline(void* sum_data, const void* term_data, std::int64_t count, double scale,
                           bool far) {
  using Adder = Block<Sum, Term>;
  constexpr std::int64_t kBlock = Adder::kCount, kTurn = 4 * kBlock;
  auto* sums = static_cast<Sum*>(sum_data);
  const auto* terms = static_cast<const Term*>(term_data);
  if constexpr (std::is_same_v<Sum, BFloat16>) {
    if (std::isnan(scale)) scale = std::numeric_limits<double>::quiet_NaN();
  }
#ifdef __x86_64__
  // On Zen 5, prefetching costs pairs this wide up to a fifth of their speed.
  if constexpr (sizeof(Sum) + sizeof(Term) >= 12) far = far && __builtin_cpu_is("amd") == 0;
#endif
  const Vec<Wide<Sum>> factor(scale);
  for (; count >= kTurn; count -= kTurn, sums += kTurn, terms += kTurn) {
    if (far) {
      prefetch_after<kTurn>(sums);
      prefetch_after<kTurn>(terms);
    }
    HWY_UNROLL(4)
    for (std::int64_t i = 0; i < kTurn; i += kBlock) Adder::add(sums + i, terms + i, factor);
  }
  if (count == 0) return;
  for (; count >= kBlock; count -= kBlock, sums += kBlock, terms += kBlock)
    Adder::add(sums, terms, factor);
  if (count > 0) add_rest(sums, terms, count, scale);
}

template <class Sum, class Term>
HWY_NOINLINE void add_run(void* sums, const void* terms, std::int64_t count, double scale,
                          bool far) noexcept {
  add_inline<Sum, Term>(sums, terms, count, scale, far);
}

/// Arrays are cut at multiples of this, which is whole blocks and cache lines in any type.
constexpr std::int64_t kWhole = 128;

template <class Sum, class Term>
HWY_NOINLINE void add_shared(void* sums, const void* terms, std::int64_t count, double scale) {
  // Half-precision sums wait for arithmetic, so their prefetches cost nothing.
  const bool far = count >= kFar || sizeof(Sum) == 2;
  share_out(count, kWhole, [=](std::int64_t begin, std::int64_t end) {
    add_run<Sum, Term>(static_cast<Sum*>(sums) + begin, static_cast<const Term*>(terms) + begin,
                       end - begin, scale, far);
  });
}

template <class Sum, class Term>
void add_one(void* sums, const void* terms, std::int64_t count, double scale) noexcept {
  if (HWY_UNLIKELY(count >= 2 * kTileWork)) return add_shared<Sum, Term>(sums, terms, count, scale);
  add_inline<Sum, Term>(sums, terms, count, scale, false);
}

template <class Sum>
constexpr std::array<AddRun, kFloatingTypes> kRunsTo = {add_run<Sum, Half>, add_run<Sum, BFloat16>,
                                                        add_run<Sum, float>, add_run<Sum, double>};
constexpr std::array kRuns = {kRunsTo<Half>, kRunsTo<BFloat16>, kRunsTo<float>, kRunsTo<double>};

template <class Sum>
constexpr std::array<FlatAdders::One, kFloatingTypes> kOnesTo = {
    add_one<Sum, Half>, add_one<Sum, BFloat16>, add_one<Sum, float>, add_one<Sum, double>};

template <class T>
HWY_NOINLINE void add_strided(const FlatSum& pair, double scale) {
  T* const sums = static_cast<T*>(pair.sum);
  const auto factor = static_cast<T>(scale);
  for_each_strided(static_cast<const T*>(pair.term), pair.term_stride, pair.count,
                   [=](std::int64_t i, auto d, auto terms) HWY_ATTR {
                     hn::StoreU(hn::MulAdd(hn::Set(d, factor), terms, hn::LoadU(d, sums + i)), d,
                                sums + i);
                   });
}

/// Elements [begin, end) of the pair.
HWY_INLINE FlatSum part_of(FlatSum pair, std::int64_t begin, std::int64_t end) {
  pair.sum = static_cast<std::byte*>(pair.sum) + begin * elementSize(pair.sum_type);
  pair.term = static_cast<const std::byte*>(pair.term) +
              begin * pair.term_stride * elementSize(pair.term_type);
  pair.count = end - begin;
  return pair;
}

HWY_INLINE void add_pair(const FlatSum& pair, double scale, bool far) {
  if (HWY_UNLIKELY(pair.term_stride != 1)) return add_strided_run(pair, scale);
  add_run_for(pair.sum_type, pair.term_type)(pair.sum, pair.term, pair.count, scale, far);
}

/// Parts are of the tensors laid end to end.
void add_list(std::span<const FlatSum> list, double scale) noexcept {
  const std::int64_t total = total_count(list);
  share_out(total, kWhole, [=](std::int64_t begin, std::int64_t end) {
    const bool far = total >= kFar;
    std::int64_t start = 0;
    for (const FlatSum* pair = list.data(); start < end; start += pair++->count) {
      const auto cut = [&](std::int64_t at) {
        return at <= start ? 0 : std::min(ceil_div(at - start, kWhole) * kWhole, pair->count);
      };
      if (HWY_LIKELY(start >= begin && start + pair->count <= end)) {
        add_pair(*pair, scale, far);
      } else if (start + pair->count > begin) {
        add_pair(part_of(*pair, cut(begin), cut(end)), scale, far);
      }
    }
  });
}

}  // namespace

AddRun add_run_for(ScalarType sum, ScalarType term) {
  return kRuns[floating_index(sum)][floating_index(term)];
}

void add_strided_run(const FlatSum& pair, double scale) noexcept {
  if (pair.sum_type == pair.term_type) {
    if (pair.sum_type == kFloat32) return add_strided<float>(pair, scale);
    if (pair.sum_type == kFloat64) return add_strided<double>(pair, scale);
  }
  constexpr std::int64_t kRun = 512;
  HWY_ALIGN std::byte terms[kRun * sizeof(double)];
  for (std::int64_t i = 0; i < pair.count; i += kRun) {
    const FlatSum part = part_of(pair, i, std::min(i + kRun, pair.count));
    converter(part.term_type, part.term_type)(terms, 1, part.term, part.term_stride, part.count);
    add_run_for(part.sum_type, part.term_type)(part.sum, terms, part.count, scale, false);
  }
}

constexpr FlatAdders kFlatAdders = {
    {kOnesTo<Half>, kOnesTo<BFloat16>, kOnesTo<float>, kOnesTo<double>}, add_list};

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
