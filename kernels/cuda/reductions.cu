// Sum, Norm, All, Any and Max.
#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/scalar.cuh"
#include "kernels/families/reductions.h"

namespace accrue::detail::kernel::cuda {
namespace {

#include "kernels/functors/reduction.inl"

/// Operand 0 is the input, and the others are the outputs.
struct Rows {
  Rows(const Operand& input, const ReducedDims& dims)
      : in(input),
        kept(dims.kept),
        reduced(dims.reduced),
        along_memory(dims.reduced.stride(0) <= dims.kept.stride(0)) {}

  ACCRUE_FN Offsets<3> row(std::int64_t output) const { return kept.offsets(output); }

  template <class T>
  ACCRUE_FN T element(Offsets<3> at, std::int64_t i) const {
    return in.load<T>(at.of[0] + reduced.offsets(i).of[0]);
  }

  Elements in;
  Layout<3> kept;
  Layout<1> reduced;
  bool along_memory;
};

template <class T>
struct Sums : Rows {
  using Partial = T;

  ACCRUE_FN T identity() const { return 0; }
  ACCRUE_FN T operator()(T a, T b) const { return a + b; }

  ACCRUE_FN T term(Offsets<3> at, std::int64_t i) const {
    const T x = element<T>(at, i);
    if (op == Op::Sum) return PlainTerm()(x);
    if (op == Op::Norm) return SquareTerm()(x);
    return op == Op::All ? ZeroTerm()(x) : NonzeroTerm()(x);
  }

  ACCRUE_FN void finish(Offsets<3> at, T sum) const {
    if constexpr (std::is_floating_point_v<T>) sum = op == Op::Norm ? sqrt(sum) : sum / divisor;
    if (op == Op::All || op == Op::Any) sum = (sum == 0) == (op == Op::All) ? 1 : 0;
    out.store(at.of[1], adds ? out.load<T>(at.of[1]) + sum : sum);
  }

  Op op;
  Elements out;
  T divisor;
  bool adds;
};

/// Op::Sum down the rows of a matrix.
template <class T>
struct ColumnSums {
  static constexpr int kSums = 1;

  ACCRUE_FN void add(std::int64_t row, Run columns, Pack<T> (&sums)[1]) const {
    const Run run{row * row_stride + columns.first, columns.count};
    sums[0] = each([](T sum, T x) { return sum + x; }, sums[0], load<T>(in, run));
  }

  ACCRUE_FN void finish(Run columns, const Pack<T> (&sums)[1]) const {
    const Run run{columns.first * out_stride, columns.count, out_stride};
    const Pack<T> before = adds ? load<T>(out, run) : Pack<T>{};
    store(out, run, each([&](T old, T sum) { return old + sum / divisor; }, before, sums[0]));
  }

  Elements in, out;
  std::int64_t row_stride, out_stride;
  T divisor;
  bool adds;
};

template <class T>
struct Maxima : Rows {
  struct Partial {
    T value;
    std::int64_t position;
  };

  ACCRUE_FN Partial identity() const { return {0, -1}; }
  ACCRUE_FN Partial term(Offsets<3> at, std::int64_t i) const { return {element<T>(at, i), i}; }

  ACCRUE_FN Partial operator()(Partial a, Partial b) const {
    const bool tied = a.value == b.value || (is_nan(a.value) && is_nan(b.value));
    const bool b_leads = tied ? b.position < a.position : b.value > a.value || is_nan(b.value);
    const bool take_b = a.position < 0 || (b.position >= 0 && b_leads);
    return {take_b ? b.value : a.value, take_b ? b.position : a.position};
  }

  ACCRUE_FN void finish(Offsets<3> at, Partial best) const {
    if (values) values.store(at.of[1], best.value);
    if (positions) positions.store(at.of[2], best.position);
  }

  Elements values;
  Elements positions;
};

template <class T>
void reduce_in(Op op, const Call& call, Context& context) {
  const auto order = op == Op::Max ? ReducedDims::Order::RowMajor : ReducedDims::Order::Memory;
  const ReducedDims dims(call.reads[0], call.writes, order);
  const Rows rows(call.reads[0], dims);
  const auto run = [&](const auto& reducer) {
    reduce(reducer, rows.kept.count, rows.reduced.count, rows.along_memory, context);
  };
  if (op == Op::Max) return run(Maxima<T>{rows, call.writes[0], call.writes[1]});
  const SumParams params = op == Op::Sum ? call.params.as<SumParams>() : SumParams();
  const T divisor = std::is_floating_point_v<T> ? static_cast<T>(params.divisor) : 1;
  if constexpr (std::is_floating_point_v<T>) {
    if (op == Op::Sum && dims.kept.rank() == 1 && dims.reduced.rank() == 1 &&
        dims.kept.stride(0) == 1 && dims.kept.count() >= kWarp) {
      const ColumnSums<T> sums{call.reads[0],       call.writes[0], dims.reduced.stride(0),
                               dims.kept.stride(1), divisor,        params.accumulate};
      return sum_columns<T>(sums, dims.reduced.count(), dims.kept.count(), context);
    }
  }
  run(Sums<T>{rows, op, call.writes[0], divisor, params.accumulate});
}

template <Op op>
void reduction(const Call& call, Context& context) {
  if (op == Op::Max && !call.writes[0].present() && !call.writes[1].present()) return;
  const bool logical = op == Op::All || op == Op::Any;
  const ScalarType compute = logical ? compute_type(call.reads[0].dtype) : call.compute;
  if (compute == kInt64) return reduce_in<std::int64_t>(op, call, context);
  with_wide_type(compute, [&]<class T>(T) { reduce_in<T>(op, call, context); });
}

}  // namespace

void add_reductions(Launchers& table) {
  table[Op::Sum] = reduction<Op::Sum>;
  table[Op::Norm] = reduction<Op::Norm>;
  table[Op::Max] = reduction<Op::Max>;
  table[Op::All] = reduction<Op::All>;
  table[Op::Any] = reduction<Op::Any>;
}

}  // namespace accrue::detail::kernel::cuda
