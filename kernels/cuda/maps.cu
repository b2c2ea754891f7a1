// The maps: one kernel for each functor and type of arithmetic.
#include <utility>

#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/scalar.cuh"
#include "kernels/cuda/trig.cuh"
#include "kernels/families/lists.h"
#include "kernels/families/maps.h"
#include "kernels/functors/integer.h"

namespace accrue::detail::kernel::cuda {
namespace {

template <class T>
ACCRUE_FN T sin(T x) {
  return Trig::sin(x);
}

template <class T>
ACCRUE_FN T cos(T x) {
  return Trig::cos(x);
}

// powf may miss even whole results, such as 3 squared.
template <class T>
ACCRUE_FN T pow(T x, T power) {
  return static_cast<T>(::pow(double{x}, double{power}));
}

#include "kernels/functors/maps.inl"
#include "kernels/functors/power.inl"

struct Identity : Map<Op::Copy, 1, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return x;
  }
};

template <class T, int N>
struct MapArguments {
  Elements out;
  Input<T> in[N];
  PackLayout<T, 1 + N> layout;
};

template <class Functor, class T, int... K>
__global__ void __launch_bounds__(kThreads, 2)
    map_kernel(const __grid_constant__ MapArguments<T, sizeof...(K)> args) {
  const auto apply = [](auto... x) {
    if constexpr (std::is_integral_v<T>) {
      return Functor()(wrapping::Int(x)...).value();
    } else {
      return Functor()(x...);
    }
  };
  for_each_index(args.layout.packs(), [&](std::int64_t pack) {
    const auto runs = args.layout.runs(pack);
    const Load<T> inputs[] = {{args.in[K].elements, runs[1 + K], args.in[K].constant}...};
    store(args.out, runs[0], each(apply, inputs[K].take()...));
  });
}

template <class Functor, class T, int... K>
void start_map(const Call& call, Context& context, std::integer_sequence<int, K...> /*inputs*/) {
  constexpr int kInputs = sizeof...(K);
  const Operand* const operands[] = {&call.writes[0], &call.reads[K]...};
  const MapArguments<T, kInputs> args{
      call.writes[0], {call.reads[K]...}, PackLayout<T, 1 + kInputs>(Walk(operands))};
  start(context, grid_for(args.layout.packs(), context), map_kernel<Functor, T, K...>, args);
}

template <class Functor>
void run_map(const Call& call, Context& context) {
  if (call.writes[0].count == 0) return;
  constexpr auto kInputs = std::make_integer_sequence<int, Functor::kArguments>();
  if (call.compute == kFloat32) return start_map<Functor, float>(call, context, kInputs);
  if (call.compute == kFloat64) return start_map<Functor, double>(call, context, kInputs);
  if constexpr ((Functor::kTraits & kIntegers) != 0) {
    return start_map<Functor, std::int64_t>(call, context, kInputs);
  } else {
    context.check(cudaErrorNotSupported, "a kernel for integers");
  }
}

bool lie_alike(const Operand& a, const Operand& b) {
  const Operand* const both[] = {&a, &b};
  return b.in_memory() && is_flat(Walk(both), both);
}

void copy(const Call& call, Context& context) {
  const Operand& out = call.writes[0];
  const Operand& in = call.reads[0];
  if (out.count == 0 || out.dtype != in.dtype) return run_map<Identity>(call, context);
  if (!lie_alike(out, in)) {
    return run_map<Identity>({call.writes, call.reads, {}, compute_type(in.dtype)}, context);
  }
  if (out.data == in.data) return;
  context.check(cudaMemcpyAsync(out.data, in.data, out.count * elementSize(out.dtype),
                                cudaMemcpyDeviceToDevice, context.stream),
                "cudaMemcpyAsync");
}

/// `a += alpha * b` gets the accumulation kernels.
void add(const Call& call, Context& context) {
  const Operand& sum = call.writes[0];
  const Operand& first = call.reads[0];
  const Operand& term = call.reads[1];
  if (sum.count == 0 || !isFloatingType(sum.dtype) || !isFloatingType(term.dtype) ||
      call.compute != compute_type(sum.dtype) || first.dtype != sum.dtype ||
      !lie_alike(sum, first) || first.data != sum.data || !lie_alike(sum, term)) {
    return run_map<Add>(call, context);
  }
  const Operand writes[] = {sum, {}};
  run(Op::Accumulate, {writes, {&term, 1}, AccumulateParams{call.reads[2].value.real}}, context);
}

void power(const Call& call, Context& context) {
  Launcher chosen = run_map<Pow>;
  if (!call.reads[1].in_memory() && call.compute != kInt64) {
    for_each_functor(Powers(), [&]<class Functor>(Functor) {
      if (call.reads[1].constant<double>() == Functor::kPower) chosen = run_map<Functor>;
    });
  }
  chosen(call, context);
}

}  // namespace

void add_maps(Launchers& table) {
  for_each_map([&]<class Functor>(Functor) { table[Functor::kOp] = run_map<Functor>; });
  table[Op::Add] = add;
  table[Op::Pow] = power;
  table[Op::Copy] = copy;
}

int lowest_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace accrue::detail::kernel::cuda
