// The log-probability of each row's label, and its gradient: cross-entropy without a softmax in
// memory.
#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/rows/driver-inl.h"
#include "kernels/families/rows.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

// A long row is taken in pieces that stay in L1 for their second pass.
constexpr std::int64_t kClassPiece = 2048;
constexpr std::int64_t kLabelCost = 6;

HWY_INLINE Floats exp_below_peak(Floats x) { return exp_of_negative<false>(x, -87); }
template <class T>
HWY_INLINE Vec<T> exp_below_peak(Vec<T> x) {
  return exp(x);
}

template <class T>
T entry(const Operand& list, std::int64_t i) {
  return static_cast<const T*>(list.data)[i * list.strides[0]];
}

template <class T>
Status pick_log_softmax(const Call& call) {
  const Operand& logits = call.reads[0];
  const Operand& labels = call.reads[1];
  const auto params = call.params.as<LabelParams>();
  for (std::int64_t r = 0; r < labels.count; ++r) {
    const auto label = entry<std::int64_t>(labels, r);
    if (label != params.skip && (label < 0 || label >= params.classes)) {
      return {Status::BadIndex, label};
    }
  }

  const std::int64_t length = row_length(logits);
  parallel_for(labels.count, items_per_tile(kLabelCost * length),
               [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                 T buffer[kClassPiece];
                 for (std::int64_t r = begin; r < end; ++r) {
                   auto& row = static_cast<LabelStatistics<T>*>(call.writes[1].data)[r];
                   // From a finite peak, a piece that is all -infinity adds nothing.
                   if (params.first_class == 0) row = {std::numeric_limits<T>::lowest(), 0, 0};
                   const auto label = entry<std::int64_t>(labels, r);
                   const bool counts = label != params.skip;
                   for (std::int64_t first = 0; counts && first < length; first += kClassPiece) {
                     const std::int64_t count = std::min(kClassPiece, length - first);
                     const T* x = read_run(logits, r * length + first, 1, count, buffer);
                     const T peak = std::max(row.peak, unordered_max(x, count));
                     const T sum = short_sum<T>(count, [=](std::int64_t i, auto n) HWY_ATTR {
                       return exp_below_peak(keep_first(load(x + i, n) - Vec<T>(peak), n));
                     });
                     row.sum = row.sum == 0 ? sum : row.sum * std::exp(row.peak - peak) + sum;
                     row.peak = peak;
                     const std::int64_t place = label - params.first_class - first;
                     if (place >= 0 && place < count) row.picked = x[place];
                   }
                   if (params.first_class + length < params.classes) continue;
                   // The peak goes first: added to the logarithm, a large one would round it away.
                   static_cast<T*>(call.writes[0].data)[r] =
                       counts ? row.picked - row.peak - std::log(row.sum) : 0;
                 }
               });
  return {};
}

template <class T>
Status pick_log_softmax_grad(const Call& call) {
  const Operand& out = call.writes[0];
  const Operand& labels = call.reads[1];
  const auto params = call.params.as<LabelParams>();
  const std::int64_t length = row_length(out);
  parallel_for(labels.count, items_per_tile(kLabelCost * length),
               [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                 T buffer[kClassPiece];
                 for (std::int64_t r = begin; r < end; ++r) {
                   const auto row = static_cast<const LabelStatistics<T>*>(call.reads[2].data)[r];
                   const auto label = entry<std::int64_t>(labels, r);
                   const T grad = entry<T>(call.reads[3], r);
                   const T factor = -grad / row.sum;
                   for (std::int64_t first = 0; first < length; first += kClassPiece) {
                     const std::int64_t count = std::min(kClassPiece, length - first);
                     const std::int64_t offset = r * length + first;
                     T* const y = result_run(out, offset, buffer);
                     if (label == params.skip) {
                       std::fill_n(y, count, T());
                     } else {
                       const T* x = read_run(call.reads[0], offset, 1, count, buffer);
                       for_each_vector<T>(count, [=](std::int64_t i, auto n) HWY_ATTR {
                         const Vec<T> below = keep_first(load(x + i, n) - Vec<T>(row.peak), n);
                         store(exp_below_peak(below) * Vec<T>(factor), y + i, n);
                       });
                       const std::int64_t place = label - params.first_class - first;
                       if (place >= 0 && place < count) y[place] += grad;
                     }
                     write_run(out, offset, 1, count, y);
                   }
                 }
               });
  return {};
}

}  // namespace

void add_labels(Table& table) {
  table[Op::PickLogSoftmax] = in_wide_type<pick_log_softmax<float>, pick_log_softmax<double>>;
  table[Op::PickLogSoftmaxGrad] =
      in_wide_type<pick_log_softmax_grad<float>, pick_log_softmax_grad<double>>;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
