// Scaling, measuring and stepping lists of tensors.
#include <cmath>

#include "kernels/cuda/list.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/scalar.cuh"
#include "kernels/families/lists.h"
#include "kernels/families/optimizers.h"
#include "kernels/functors/rounding.h"

namespace accrue::detail::kernel::cuda {
namespace {

#include "kernels/functors/optimizer.inl"
#include "kernels/functors/reduction.inl"

/// Makes a Body of something that treats each item alone.
template <int N, class Update>
struct Each {
  static constexpr int kOperands = N;

  template <class ForEach>
  ACCRUE_FN void run(std::int64_t /*block*/, const ForEach& for_each) const {
    for_each(update);
  }

  Update update;
};

template <class T>
struct AddTerm {
  ACCRUE_FN void operator()(const Item<2>& item) const {
    item.set(0, fma(scale, item.get<T>(1), item.get<T>(0)));
    // Read back, since rounding to half precision can overflow too.
    if (non_finite && !is_finite(item.get<T>(0))) *non_finite = true;
  }

  T scale;
  bool* non_finite;
};

template <class T>
struct Rescale {
  explicit Rescale(const Call& call) : factor(call.reads[0]) {}
  ACCRUE_FN void operator()(const Item<1>& item) const { item.set(0, item.get<T>(0) * factor[0]); }

  Input<T> factor;
};

template <class T>
struct KahanUpdate {
  explicit KahanUpdate(const Call& /*call*/) {}

  ACCRUE_FN void operator()(const Item<3>& item) const {
    T sum = item.get<T>(0);
    T lost = item.get<T>(1);
    add_compensated(sum, lost, item.get<T>(2), [&](T exact) {
      item.set(0, exact);
      return item.get<T>(0);
    });
    item.set(1, lost);
  }
};

struct StochasticUpdate {
  ACCRUE_FN void operator()(const Item<2>& item) const {
    item.set(0, round(item.get<float>(0) + item.get<float>(1), item.position));
  }

  StochasticRounding round;
};

template <class T>
struct SgdUpdate {
  explicit SgdUpdate(const Call& call) : step(call.params.as<SgdParams>()) {}

  ACCRUE_FN void operator()(const Item<3>& item) const {
    const T parameter = item.get<T>(0);
    T direction = step.decayed(item.get<T>(2), parameter);
    if (item.has(1) && step.has_momentum()) {
      T buffer = item.get<T>(1);
      direction = step.with_momentum(direction, buffer);
      item.set(1, buffer);
    }
    item.set(0, step.moved(parameter, direction));
  }

  SgdStep<T> step;
};

template <class T>
struct AdamUpdate {
  explicit AdamUpdate(const Call& call) : step(call.params.as<AdamParams>()) {}

  ACCRUE_FN void operator()(const Item<5>& item) const {
    const T parameter = item.get<T>(0);
    T first = item.get<T>(1);
    T second = item.get<T>(2);
    step.update_moments(item.get<T>(4), parameter, first, second);
    T divisor = second;
    if (item.has(3)) {
      divisor = step.running_maximum(item.get<T>(3), second);
      item.set(3, divisor);
    }
    item.set(1, first);
    item.set(2, second);
    item.set(0, step.moved(parameter, first, divisor));
  }

  AdamStep<T> step;
};

/// An item is `kWritten` lists of the call's writes, and then, if N is greater, its reads.
template <template <class> class Update, int N, int kWritten>
void update_list(const Call& call, Context& context) {
  const std::size_t positions = call.writes.size() / kWritten;
  for (const ScalarType wide : {kFloat32, kFloat64}) {
    const auto operands_at = [&](std::size_t i) {
      std::array<const Operand*, N> operands{};
      if (compute_type(call.writes[i].dtype) != wide) return operands;
      for (int k = 0; k < N; ++k) {
        operands[k] = k < kWritten ? &call.writes[k * positions + i] : &call.reads[i];
      }
      return operands;
    };
    with_wide_type(wide, [&]<class T>(T) {
      for_list(Each<N, Update<T>>{Update<T>(call)}, positions, operands_at, context);
    });
  }
}

struct FindNonFinite {
  ACCRUE_FN void operator()(const Item<1>& item) const {
    if (!is_finite(item.get<double>(0))) *found = true;
  }

  bool* found;
};

/// A Body that leaves a partial result for each block, and the Reducer of those. It works in f64,
/// in which the squares of floats neither round nor overflow.
struct Norm {
  using Partial = double;
  static constexpr int kOperands = 1;

  ACCRUE_FN double operator()(double a, double b) const {
    return p == INFINITY && !is_nan(a + b) ? fmax(a, b) : a + b;
  }

  template <class ForEach>
  ACCRUE_FN void run(std::int64_t block, const ForEach& for_each) const {
    using BlockReduce = cub::BlockReduce<double, kListThreads>;
    __shared__ typename BlockReduce::TempStorage storage;
    double total = 0;
    for_each([&](const Item<1>& item) {
      const double x = fabs(item.get<double>(0));
      total = (*this)(total, p == 2 ? x * x : p == 1 || p == INFINITY ? x : pow(x, p));
    });
    total = BlockReduce(storage).Reduce(total, *this);
    if (threadIdx.x == 0) partials[block] = total;
  }

  ACCRUE_FN double identity() const { return 0; }
  ACCRUE_FN int row(std::int64_t /*output*/) const { return 0; }
  ACCRUE_FN double term(int /*row*/, std::int64_t i) const { return partials[i]; }
  ACCRUE_FN void finish(int /*row*/, double total) const {
    out.store(0, p == 2 ? sqrt(total) : p == 1 || p == INFINITY ? total : pow(total, 1 / p));
  }

  double p;
  double* partials;
  Elements out;
};

template <class Body>
void read_list(const Body& body, const Call& call, Context& context) {
  for_list(
      body, call.reads.size(), [&](std::size_t i) { return std::array{&call.reads[i]}; }, context);
}

void find_non_finite(const Call& call, Context& context) {
  auto* const found = static_cast<bool*>(call.writes[0].data);
  context.check(cudaMemsetAsync(found, 0, sizeof(bool), context.stream), "cudaMemsetAsync");
  read_list(Each<1, FindNonFinite>{{found}}, call, context);
}

void list_norm(const Call& call, Context& context) {
  std::int64_t blocks = 0;
  for (const Operand& each : call.reads) blocks += ceil_div(each.count, kListTile);
  const Norm norm{call.params.as<ListNormParams>().p, context.scratch_of<double>(blocks),
                  call.writes[0]};
  read_list(norm, call, context);
  reduce(norm, 1, blocks, true, context);
}

void stochastic_add(const Call& call, Context& context) {
  const StochasticRounding round(call.params.as<RandomTicket>(), call.writes[0].dtype);
  const std::array pair{&call.writes[0], &call.reads[0]};
  for_list(
      Each<2, StochasticUpdate>{{round}}, 1, [&](std::size_t /*i*/) { return pair; }, context);
}

}  // namespace

void accumulate_any(const Operand& sum, const Operand& term, double scale,
                    const Operand& non_finite, Context& context) {
  with_wide_type(sum.dtype, [&]<class T>(T) {
    const AddTerm<T> add{static_cast<T>(scale), static_cast<bool*>(Elements(non_finite).data)};
    for_list(
        Each<2, AddTerm<T>>{add}, 1,
        [&](std::size_t /*i*/) {
          return std::array{&sum, &term};
        },
        context);
  });
}

void add_lists(Launchers& table) {
  table[Op::Scale] = update_list<Rescale, 1, 1>;
  table[Op::ListNorm] = list_norm;
  table[Op::NonFinite] = find_non_finite;
  table[Op::KahanAdd] = update_list<KahanUpdate, 3, 2>;
  table[Op::StochasticAdd] = stochastic_add;
  table[Op::Sgd] = update_list<SgdUpdate, 3, 2>;
  table[Op::Adam] = update_list<AdamUpdate, 5, 4>;
}

}  // namespace accrue::detail::kernel::cuda
