// The vector loops of the maps, and the short path by which a small call reaches them.
#include <algorithm>
#include <utility>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/family.h"
#include "kernels/cpu/map_driver.h"
#include "kernels/cpu/parallel.h"
#include "kernels/families/maps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/maps.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/convert-inl.h"
#include "kernels/cpu/list/adders-inl.h"
#include "kernels/cpu/list/driver-inl.h"
#include "kernels/cpu/math-inl.h"

namespace accrue::detail::kernel::cpu {
void add_maps(Tier tier, Table& table);
}

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/functors/maps.inl"
#include "kernels/functors/power.inl"

constexpr std::int64_t kUnroll = 4;
/// With fewer elements than this, setting a loop up costs more than running it.
constexpr std::int64_t kFew = 64;
/// On some Intel cores, one 512-bit instruction slows all the code around it by a sixth. So a few
/// elements are left to AVX2, with which maps that are not costly give the same bits.
constexpr bool kHandsDownFew = HWY_TARGET == HWY_AVX3 && (HWY_TARGETS & HWY_AVX2) != 0;
constinit Table avx2_maps;

/// The loops of one functor. K counts its arguments.
template <class Functor, class = std::make_index_sequence<Functor::kArguments>>
struct Loops;

template <class Functor, std::size_t... K>
struct Loops<Functor, std::index_sequence<K...>> {
  static constexpr bool kIsCostly = (Functor::kTraits & kCostly) != 0;
  static constexpr bool is_scale(std::size_t k) {
    return (Functor::kTraits & kScaled) != 0 && k + 1 == sizeof...(K);
  }

  template <class T>
  static HWY_NOINLINE void loop(const MapRun& run) {
    using V = Vec<T>;
    constexpr std::int64_t kLanes = V::kLanes;
    constexpr std::int64_t kGroup = kUnroll * kLanes;
    auto* const out = static_cast<T*>(run.out);
    const std::int64_t count = run.count;
    const T* const in[] = {static_cast<const T*>(run.in[K])...};
    const bool repeated[] = {(is_scale(K) || (run.repeated >> K & 1U) != 0)...};
    const V first[] = {V(repeated[K] ? *in[K] : T())...};
    std::int64_t i = 0;

    if constexpr (!kIsCostly && kLanes > 1) {
      if (count >= kGroup) {
        // A repeated element is spread over a group that is read again and again, so that one loop
        // without branches serves every mix of arguments.
        alignas(64) T spread[sizeof...(K)][kGroup];
        const T* from[] = {(repeated[K] ? spread[K] : in[K])...};
        const std::int64_t step[] = {(repeated[K] ? 0 : kGroup)...};
        (spread_if(repeated[K] && !is_scale(K), first[K], spread[K]), ...);
        for (; i + kGroup <= count; i += kGroup) {
          V results[kUnroll];
          HWY_UNROLL(4)
          for (int u = 0; u < kUnroll; ++u) {
            results[u] = Functor()((is_scale(K) ? first[K] : load(from[K] + u * kLanes))...);
          }
          HWY_UNROLL(4)
          for (int u = 0; u < kUnroll; ++u) store(results[u], out + i + u * kLanes);
          ((from[K] += step[K]), ...);
        }
      }
    }
    for (; i + kLanes <= count; i += kLanes) {
      store(Functor()((repeated[K] ? first[K] : load(in[K] + i))...), out + i);
    }
    if (kLanes > 1 && i < count) {
      const std::int64_t rest = count - i;
      store(Functor()((repeated[K] ? first[K] : load(in[K] + i, rest))...), out + i, rest);
    }
  }

  template <class T>
  static HWY_INLINE void spread_if(bool wanted, Vec<T> value, T* group) {
    if (!wanted) return;
    HWY_UNROLL(4)
    for (int u = 0; u < kUnroll; ++u) store(value, group + u * Vec<T>::kLanes);
  }

  static constexpr MapLoops kAll = {loop<float>,         loop<double>,     Functor::kOp,
                                    Functor::kArguments, Functor::kTraits, &kMovers};

  /// Points argument k of `run` at f32 data that needs no staging, or returns false.
  static HWY_INLINE bool bind(const Call& call, std::size_t k, MapRun& run, float& constant) {
    if (is_scale(k)) {
      constant = static_cast<float>(call.reads[k].value.real);
      run.in[k] = &constant;
      return true;
    }
    const Operand& in = call.reads[k];
    run.in[k] = in.data;
    if (HWY_LIKELY(is_flat(in, kFloat32, run.count))) return true;
    run.repeated |= 1U << k;
    if (in.in_memory()) return in.dtype == kFloat32 && (in.count == 1 || is_single(in));
    constant = in.constant<float>();
    run.in[k] = &constant;
    return true;
  }

  static HWY_NOINLINE Status any_size(const Call& call) noexcept {
    const Operand& out = call.writes[0];
    constexpr std::int64_t kSmall = map_tile(Functor::kTraits);
    MapRun run{out.data, {}, 0, out.count};
    float constants[sizeof...(K)];
    if (HWY_LIKELY(call.compute == kFloat32 && is_flat(out, kFloat32, out.count) &&
                   out.count <= kSmall && (bind(call, K, run, constants[K]) && ...))) {
      loop<float>(run);
      return {};
    }
    return run_map(call, kAll);
  }

  /// `kGeneral`, behind the shortest path for a few elements.
  template <Kernel kGeneral = any_size>
  static Status kernel(const Call& call) noexcept {
    const std::int64_t count = call.writes[0].count;
    if (kIsCostly || count >= kFew) return kGeneral(call);
    if (kHandsDownFew) return avx2_maps[Functor::kOp](call);
    if (call.compute != kFloat32 || !is_flat(call.writes[0], kFloat32, count) ||
        !((is_scale(K) || is_flat(call.reads[K], kFloat32, count)) && ...)) {
      return kGeneral(call);
    }
    auto* const out = static_cast<float*>(call.writes[0].data);
    const float* const in[] = {
        (is_scale(K) ? nullptr : static_cast<const float*>(call.reads[K].data))...};
    const Vec<float> scale((is_scale(K) || ...) ? call.reads.back().value.real : 0);
    for_each_vector<float>(count, [&](std::int64_t i, auto n) HWY_ATTR {
      store(Functor()((is_scale(K) ? scale : load(in[K] + i, n))...), out + i, n);
    });
    return {};
  }
};

#if HWY_TARGET != HWY_SCALAR
using HalfOfFloats = hn::Half<Vec<float>::Tag>;

/// a + alpha * b, in float64.
HWY_INLINE auto add_doubles(hn::Vec<HalfOfFloats> a, const double* b, Vec<double> alpha) {
  const Vec<double> wide = hn::PromoteTo(Vec<double>::Tag(), a);
  return hn::DemoteTo(HalfOfFloats(), Add()(wide, load(b), alpha).raw);
}

/// Halves go from memory to memory, which spares splitting a vector and joining it again.
HWY_INLINE void add_to(float* out, const float* a, const double* b, Vec<double> alpha, Whole) {
  for (const std::int64_t i : {std::int64_t{0}, std::int64_t{Vec<double>::kLanes}})
    hn::StoreU(add_doubles(hn::LoadU(HalfOfFloats(), a + i), b + i, alpha), HalfOfFloats(),
               out + i);
}
#endif

/// a + alpha * b, for one vector of floats or for `count` elements, computed in In's wide type.
template <class In, class Count>
HWY_INLINE Vec<float> add_vector(Vec<float> a, const In* b, Vec<Wide<In>> alpha, Count count) {
  if constexpr (!std::is_same_v<In, double>) {
    return Add()(a, load(b, count), alpha);
  } else if constexpr (!std::is_same_v<Count, Whole>) {
    double padded[Vec<float>::kLanes] = {};
    std::copy_n(b, count, padded);
    return add_vector(a, padded, alpha, Whole());
  } else {
#if HWY_TARGET == HWY_SCALAR
    const Vec<double> sum = Add()(Vec<double>(hn::GetLane(a.raw)), load(b), alpha);
    return Vec<float>(static_cast<float>(hn::GetLane(sum.raw)));
#else
    const HalfOfFloats half;
    return hn::Combine(Vec<float>::Tag(),
                       add_doubles(hn::UpperHalf(half, a.raw), b + Vec<double>::kLanes, alpha),
                       add_doubles(hn::LowerHalf(half, a.raw), b, alpha));
#endif
  }
}

template <class Out, class In, class Count>
HWY_INLINE void add_to(Out* out, const Out* a, const In* b, Vec<Wide<In>> alpha, Count count) {
  store(add_vector(load(a, count), b, alpha, count), out, count);
}

/// Out of line, since share_out would hold two copies of it.
template <class Out, class In>
HWY_NOINLINE void add_mixed(const Call& call, std::int64_t begin, std::int64_t end) {
  Out* const out = static_cast<Out*>(call.writes[0].data) + begin;
  const Out* const a = static_cast<const Out*>(call.reads[0].data) + begin;
  const In* const b = static_cast<const In*>(call.reads[1].data) + begin;
  const Vec<Wide<In>> alpha(call.reads[2].value.real);
  for_each_vector<float>(end - begin, [=](std::int64_t i, auto n)
                                          HWY_ATTR { add_to(out + i, a + i, b + i, alpha, n); });
}

/// Add from half precision, or from float64 into a narrower type, in one pass.
template <class Out, class In>
bool try_add_mixed(const Call& call) {
  const std::int64_t count = call.writes[0].count;
  if (call.compute != scalar_type_of<Wide<In>>() ||
      !is_flat(call.writes[0], scalar_type_of<Out>(), count) ||
      !is_flat(call.reads[0], scalar_type_of<Out>(), count) ||
      !is_flat(call.reads[1], scalar_type_of<In>(), count)) {
    return false;
  }
  share_out(count, Vec<float>::kLanes, [&call](std::int64_t begin, std::int64_t end) {
    add_mixed<Out, In>(call, begin, end);
  });
  return true;
}

HWY_NOINLINE Status add_mixed(const Call& call) noexcept {
  const bool done = try_add_mixed<float, Half>(call) || try_add_mixed<float, BFloat16>(call) ||
                    try_add_mixed<Half, Half>(call) || try_add_mixed<BFloat16, BFloat16>(call) ||
                    try_add_mixed<float, double>(call) || try_add_mixed<Half, double>(call) ||
                    try_add_mixed<BFloat16, double>(call);
  return done ? Status() : Loops<Add>::any_size(call);
}

HWY_NOINLINE bool try_add_strided(const Operand& sum, const Operand& term, double scale) {
  if (term.rank != 1 || term.count != sum.count || term.strides[0] <= 1) return false;
  const FlatSum pair{sum.data, term.data, sum.count, term.strides[0], sum.dtype, term.dtype};
  kFlatAdders.list({&pair, 1}, scale);
  return true;
}

/// `a += alpha * b` is how the engine sums gradients, so it gets the accumulation loops.
HWY_INLINE bool try_add_in_place(const Call& call) {
  const Operand& out = call.writes[0];
  const Operand& term = call.reads[1];
  if (!is_flat(call.reads[0], out.dtype, out.count) || call.reads[0].data != out.data ||
      out.kind != Operand::Kind::Contiguous || !isFloatingType(out.dtype) ||
      !isFloatingType(term.dtype) || call.compute != compute_type(out.dtype)) {
    return false;
  }
  const double scale = call.reads[2].value.real;
  if (!is_flat(term, term.dtype, out.count)) return try_add_strided(out, term, scale);
  kFlatAdders.one(out.dtype, term.dtype)(out.data, term.data, out.count, scale);
  return true;
}

HWY_NOINLINE Status add(const Call& call) noexcept {
  if (try_add_in_place(call)) return {};
  return call.reads[1].dtype == kFloat32 ? Loops<Add>::any_size(call) : add_mixed(call);
}

Status power(const Call& call) noexcept {
  Kernel chosen = Loops<Pow>::any_size;
  if (!call.reads[1].in_memory() && call.compute != kInt64) {
    const auto exponent = call.reads[1].constant<double>();
    for_each_functor(Powers(), [&]<class Functor>(Functor) {
      if (exponent == Functor::kPower) chosen = Loops<Functor>::any_size;
    });
  }
  return chosen(call);
}

Status copy(const Call& call) noexcept { return run_copy(call, kMovers); }

}  // namespace

void add_maps(Table& table) {
  for_each_map(
      [&]<class Functor>(Functor) { table[Functor::kOp] = Loops<Functor>::template kernel<>; });
  table[Op::Add] = Loops<Add>::kernel<add>;
  table[Op::Pow] = power;
  table[Op::Copy] = copy;
  if (kHandsDownFew) cpu::add_maps(Tier::Avx2, avx2_maps);
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_maps)
#endif
