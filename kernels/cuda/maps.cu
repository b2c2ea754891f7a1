// The maps: one kernel for each functor and type of arithmetic.
#include <utility>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/scalar.cuh"
#include "kernels/cuda/trig.cuh"
#include "kernels/functors/integer.h"
#include "kernels/functors/map.h"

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
  Layout<1 + N> layout;
};

template <class Functor, class T, int... K>
__global__ void map_kernel(const __grid_constant__ MapArguments<T, sizeof...(K)> args) {
  for_each_index(args.layout.count, [&](std::int64_t i) {
    const auto at = args.layout.offsets(i);
    if constexpr (std::is_integral_v<T>) {
      args.out.store(at.of[0], Functor()(wrapping::Int(args.in[K][at.of[1 + K]])...).value());
    } else {
      args.out.store(at.of[0], Functor()(args.in[K][at.of[1 + K]]...));
    }
  });
}

template <class Functor, class T, int... K>
void start_map(const Call& call, Context& context, std::integer_sequence<int, K...> /*inputs*/) {
  constexpr int kInputs = sizeof...(K);
  Operand scale{.dtype = std::is_integral_v<T> ? kInt64 : kFloat64,
                .kind = Operand::Kind::Constant};
  const auto input = [&](int k) -> const Operand* {
    if ((Functor::kTraits & kScaled) == 0 || k + 1 < kInputs) return &call.reads[k];
    scale.value = call.params[0];
    return &scale;
  };
  const Operand* const operands[] = {&call.writes[0], input(K)...};
  const MapArguments<T, kInputs> args{
      call.writes[0], {*operands[1 + K]...}, Layout<1 + kInputs>(Walk(operands))};
  start(context, grid_for(args.layout.count, context), map_kernel<Functor, T, K...>, args);
}

template <class Functor>
void start_map(const Call& call, ScalarType compute, Context& context) {
  constexpr auto kInputs = std::make_integer_sequence<int, Functor::kArguments>();
  if (compute == kFloat32) return start_map<Functor, float>(call, context, kInputs);
  if (compute == kFloat64) return start_map<Functor, double>(call, context, kInputs);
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
  if (out.dtype != in.dtype) return start_map<Identity>(call, call.compute, context);
  if (!lie_alike(out, in)) return start_map<Identity>(call, compute_type(in.dtype), context);
  if (out.data == in.data) return;
  context.check(cudaMemcpyAsync(out.data, in.data, out.count * elementSize(out.dtype),
                                cudaMemcpyDeviceToDevice, context.stream),
                "cudaMemcpyAsync");
}

/// `a += alpha * b` is how the engine sums gradients, so it gets the accumulation kernels.
bool try_accumulate(const Call& call, Context& context) {
  const Operand& sum = call.writes[0];
  const Operand& first = call.reads[0];
  const Operand& term = call.reads[1];
  if (!isFloatingType(sum.dtype) || !isFloatingType(term.dtype) ||
      call.compute != compute_type(sum.dtype) || first.dtype != sum.dtype ||
      !lie_alike(sum, first) || first.data != sum.data || !lie_alike(sum, term)) {
    return false;
  }
  const Operand writes[] = {sum, {}};
  run_accumulate(Op::Accumulate, {writes, {&term, 1}, call.params}, context);
  return true;
}

bool try_constant_power(const Call& call, Context& context) {
  if (call.reads[1].in_memory() || call.compute == kInt64) return false;
  bool found = false;
  for_each_functor(Powers(), [&]<class Functor>(Functor) {
    if (Input<double>(call.reads[1]).constant != Functor::kPower) return;
    start_map<Functor>(call, call.compute, context);
    found = true;
  });
  return found;
}

}  // namespace

void run_map(Op op, const Call& call, Context& context) {
  if (call.writes[0].count == 0) return;
  if (op == Op::Copy) return copy(call, context);
  if (op == Op::Add && try_accumulate(call, context)) return;
  if (op == Op::Pow && try_constant_power(call, context)) return;
  for_each_map([&]<class Functor>(Functor) {
    if (Functor::kOp == op) start_map<Functor>(call, call.compute, context);
  });
}

int lowest_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace accrue::detail::kernel::cuda
