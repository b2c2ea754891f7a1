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

#include "kernels/functors/kahan.inl"
#include "kernels/functors/optimizer.inl"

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

/// Whether the first `count` elements are finite.
template <class T>
ACCRUE_FN bool all_finite(const Pack<T>& pack, int count) {
  bool finite = true;
#pragma unroll
  for (int i = 0; i < kPack<T>; ++i) finite &= i >= count || is_finite(pack[i]);
  return finite;
}

template <class T>
struct AddTerm {
  ACCRUE_FN void operator()(const Item<T, 2>& item) const {
    const Load<T> sums = item.ask(0), terms = item.ask(1);
    item.set(0,
             each([&](T sum, T term) { return fma(scale, term, sum); }, sums.take(), terms.take()));
    // Read back, since rounding to half precision can overflow too.
    if (non_finite && !all_finite(item.get(0), item.runs.count)) *non_finite = true;
  }

  T scale;
  bool* non_finite;
};

template <class T>
struct Rescale {
  explicit Rescale(const Call& call)
      : factor(call.reads[0]), non_finite(static_cast<bool*>(call.writes.back().data)) {}

  ACCRUE_FN void operator()(const Item<T, 1>& item) const {
    const Load<T> values = item.ask(0);
    const T by = factor.elements ? factor.elements.template load<T>(0) : factor.constant;
    const Pack<T> products = each([&](T x) { return x * by; }, values.take());
    item.set(0, products);
    if (non_finite && !all_finite(products, item.runs.count)) *non_finite = true;
  }

  Input<T> factor;
  bool* non_finite;
};

template <class T>
struct KahanUpdate {
  explicit KahanUpdate(const Call& call) : type(call.writes[0].dtype) {}

  ACCRUE_FN T rounded(T exact) const {
    if (type == kBFloat16) return __bfloat162float(__float2bfloat16(static_cast<float>(exact)));
    return type == kFloat16 ? __half2float(__float2half(static_cast<float>(exact))) : exact;
  }

  ACCRUE_FN void operator()(const Item<T, 3>& item) const {
    const Load<T> loads[] = {item.ask(0), item.ask(1), item.ask(2)};
    Pack<T> sums = loads[0].take(), lost = loads[1].take();
    const Pack<T> terms = loads[2].take();
    item.set(0, pack_of<T>([&](int i) {
               T stored;
               add_compensated(sums[i], lost[i], terms[i],
                               [&](T exact) { return stored = rounded(exact); });
               return stored;
             }));
    item.set(1, lost);
  }

  ScalarType type;
};

struct StochasticUpdate {
  ACCRUE_FN void operator()(const Item<float, 2>& item) const {
    const Load<float> loads[] = {item.ask(0), item.ask(1)};
    const StochasticRounding round(ticket, item.entry.dtypes[0]);
    const Pack<float> sums = loads[0].take(), terms = loads[1].take();
    item.set(0, pack_of<float>(
                    [&](int i) { return round(sums[i] + terms[i], item.runs.position + i); }));
  }

  RandomTicket ticket;
};

template <class T>
struct SgdUpdate {
  enum { kParameter, kBuffer, kRounded, kGradient };

  explicit SgdUpdate(const Call& call) : step(call.params.as<SgdParams>()) {}

  ACCRUE_FN void operator()(const Item<T, 4>& item) const {
    const Load<T> loads[] = {item.ask(kParameter), item.ask(kBuffer), item.ask(kGradient)};
    Pack<T> parameters = loads[0].take(), buffers = loads[1].take();
    const Pack<T> gradients = loads[2].take();
    const bool has_momentum = item.has(kBuffer) && step.has_momentum();
#pragma unroll
    for (int i = 0; i < kPack<T>; ++i) {
      T direction = step.decayed(gradients[i], parameters[i]);
      if (has_momentum) direction = step.with_momentum(direction, buffers[i]);
      parameters[i] = step.moved(parameters[i], direction);
    }
    if (has_momentum) item.set(kBuffer, buffers);
    item.set(kParameter, parameters);
    if (item.has(kRounded)) item.set(kRounded, parameters);
  }

  SgdStep<T> step;
};

template <class T>
struct AdamUpdate {
  enum { kParameter, kFirst, kSecond, kMaximum, kRounded, kGradient };

  explicit AdamUpdate(const Call& call) : step(call.params.as<AdamParams>()) {}

  ACCRUE_FN void operator()(const Item<T, 6>& item) const {
    const Load<T> loads[] = {item.ask(kParameter), item.ask(kFirst), item.ask(kSecond),
                             item.ask(kGradient)};
    Pack<T> parameters = loads[0].take(), first = loads[1].take(), second = loads[2].take();
    const Pack<T> gradients = loads[3].take();
#pragma unroll
    for (int i = 0; i < kPack<T>; ++i) {
      step.update_moments(gradients[i], parameters[i], first[i], second[i]);
    }
    item.set(kFirst, first);
    item.set(kSecond, second);
    if (item.has(kMaximum)) {
      second = each([&](T most, T now) { return step.running_maximum(most, now); },
                    item.get(kMaximum), second);
      item.set(kMaximum, second);
    }
    parameters =
        each([&](T x, T a, T b) { return step.moved(x, a, b); }, parameters, first, second);
    item.set(kParameter, parameters);
    if (item.has(kRounded)) item.set(kRounded, parameters);
  }

  AdamStep<T> step;
};

/// An item is `kWritten` lists of the call's writes, of which the last may be left out, and then,
/// if N is greater, its reads. Without those, the last write is a flag.
template <template <class> class Update, int N, int kWritten>
void update_list(const Call& call, Context& context) {
  const std::size_t positions = N > kWritten ? call.reads.size() : call.writes.size() - 1;
  const Operand absent{};
  const auto operands_at = [&](std::size_t i) {
    std::array<const Operand*, N> operands{};
    for (int k = 0; k < N; ++k) {
      const std::size_t place = k * positions + i;
      operands[k] = k >= kWritten                ? &call.reads[i]
                    : place < call.writes.size() ? &call.writes[place]
                                                 : &absent;
    }
    return operands;
  };
  for_list<float>(Each<N, Update<float>>{Update<float>(call)}, positions, operands_at, context);
  for_list<double>(Each<N, Update<double>>{Update<double>(call)}, positions, operands_at, context);
}

struct FindNonFinite {
  template <class T>
  ACCRUE_FN void operator()(const Item<T, 1>& item) const {
    if (!all_finite(item.get(0), item.runs.count)) *found = true;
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
    for_each([&]<class T>(const Item<T, 1>& item) {
      const Pack<T> pack = item.get(0);
#pragma unroll
      for (int i = 0; i < kPack<T>; ++i) {
        const double x = i < item.runs.count ? fabs(double{pack[i]}) : 0;
        total = p == 2 ? total + x * x : (*this)(total, p == 1 || p == INFINITY ? x : pow(x, p));
      }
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

template <class T, class Body>
void read_list(const Body& body, const Call& call, Context& context) {
  for_list<T>(
      body, call.reads.size(), [&](std::size_t i) { return std::array{&call.reads[i]}; }, context);
}

void find_non_finite(const Call& call, Context& context) {
  const Each<1, FindNonFinite> find{{static_cast<bool*>(call.writes[0].data)}};
  context.check(cudaMemsetAsync(find.update.found, 0, sizeof(bool), context.stream),
                "cudaMemsetAsync");
  read_list<float>(find, call, context);
  read_list<double>(find, call, context);
}

void list_norm(const Call& call, Context& context) {
  std::int64_t of_floats = 0, of_doubles = 0;
  for (const Operand& each : call.reads) {
    each.dtype == kFloat64 ? of_doubles += list_blocks<double>(each)
                           : of_floats += list_blocks<float>(each);
  }
  const Norm norm{call.params.as<ListNormParams>().p,
                  context.scratch_of<double>(of_floats + of_doubles), call.writes[0]};
  read_list<float>(norm, call, context);
  read_list<double>(Norm{norm.p, norm.partials + of_floats, norm.out}, call, context);
  reduce(norm, 1, of_floats + of_doubles, true, context);
}

void stochastic_add(const Call& call, Context& context) {
  const std::array pair{&call.writes[0], &call.reads[0]};
  for_list<float>(
      Each<2, StochasticUpdate>{{call.params.as<RandomTicket>()}}, 1,
      [&](std::size_t /*i*/) { return pair; }, context);
}

}  // namespace

void accumulate_any(const Operand& sum, const Operand& term, double scale,
                    const Operand& non_finite, Context& context) {
  const std::array pair{&sum, &term};
  with_wide_type(sum.dtype, [&]<class T>(T) {
    const AddTerm<T> add{static_cast<T>(scale), static_cast<bool*>(Elements(non_finite).data)};
    for_list<T>(
        Each<2, AddTerm<T>>{add}, 1, [&](std::size_t /*i*/) { return pair; }, context);
  });
}

void add_lists(Launchers& table) {
  table[Op::Scale] = update_list<Rescale, 1, 1>;
  table[Op::ListNorm] = list_norm;
  table[Op::NonFinite] = find_non_finite;
  table[Op::KahanAdd] = update_list<KahanUpdate, 3, 2>;
  table[Op::StochasticAdd] = stochastic_add;
  table[Op::Sgd] = update_list<SgdUpdate, 4, 3>;
  table[Op::Adam] = update_list<AdamUpdate, 6, 5>;
}

}  // namespace accrue::detail::kernel::cuda
