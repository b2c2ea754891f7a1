// Layer normalisation, with or without centring, and its gradients.
#include <cmath>

#include "kernels/cpu/rows/driver-inl.h"
#include "kernels/families/rows.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kLayerNormCost = 2;

/// An optional weight or bias as T, or null.
template <class T>
const T* read_optional(const Operand& operand, std::int64_t length, T* buffer) {
  return operand.present() ? read_run(operand, 0, 1, length, buffer) : nullptr;
}

template <class T, class Count>
HWY_INLINE Vec<T> weighted(Vec<T> value, const T* weight, std::int64_t i, Count n) {
  return weight != nullptr ? value * load(weight + i, n) : value;
}

template <class T>
Status layer_norm(const Call& call) {
  using V = Vec<T>;
  const std::int64_t length = row_length(call.reads[0]);
  T* const means = static_cast<T*>(call.writes[1].data);
  T* const scales = static_cast<T*>(call.writes[2].data);
  if (length == 0) {
    std::fill_n(means, call.writes[1].count, std::numeric_limits<T>::quiet_NaN());
    std::fill_n(scales, call.writes[2].count, std::numeric_limits<T>::quiet_NaN());
    return {};
  }
  const Scratch<T> scratch(2 * length);
  if (!scratch) return scratch.failure();
  const T* weight = read_optional(call.reads[1], length, scratch.data());
  const T* bias = read_optional(call.reads[2], length, scratch.data() + length);
  const auto epsilon = static_cast<T>(call.params.as<LayerNormParams>().epsilon);
  const auto size = static_cast<T>(length);

  return for_each_rows<T>(call, 1, kLayerNormCost, [=](const Rows<T>& rows) HWY_ATTR {
    for (std::int64_t r = 0; r < rows.count; ++r) {
      const T* x = rows.in[0] + r * length;
      T* y = rows.out + r * length;
      const auto value_at = [=](std::int64_t i, auto n) HWY_ATTR { return load(x + i, n); };
      const T mean = means ? row_sum<T>(length, value_at) / size : 0;
      // A second pass, since the mean of squares less the squared mean cancels.
      const T squares = row_sum<T>(length, [=](std::int64_t i, auto n) HWY_ATTR {
        const V centred = load(x + i, n) - V(mean);
        return centred * centred;
      });
      const T scale = 1 / std::sqrt(squares / size + epsilon);
      if (means) means[rows.first + r] = mean;
      scales[rows.first + r] = scale;
      for_each_vector<T>(length, [=](std::int64_t i, auto n) HWY_ATTR {
        const V value = weighted((load(x + i, n) - V(mean)) * V(scale), weight, i, n);
        store(bias != nullptr ? value + load(bias + i, n) : value, y + i, n);
      });
    }
  });
}

template <class T>
struct SavedRow {
  const T* grad;
  const T* x;
  T mean;
  T scale;

  template <class Count>
  HWY_INLINE Vec<T> normalized(std::int64_t i, Count n) const {
    return (load(x + i, n) - Vec<T>(mean)) * Vec<T>(scale);
  }
};

template <class T>
void input_gradient(const SavedRow<T> row, bool centres, const T* weight, std::int64_t length,
                    T* out) {
  using V = Vec<T>;
  const auto incoming = [=](std::int64_t i, auto n)
                            HWY_ATTR { return weighted(load(row.grad + i, n), weight, i, n); };
  const auto aligned = [=](std::int64_t i, auto n)
                           HWY_ATTR { return incoming(i, n) * row.normalized(i, n); };
  const V shift(centres ? row_sum<T>(length, incoming) / static_cast<T>(length) : 0);
  const V slope(row_sum<T>(length, aligned) / static_cast<T>(length));
  for_each_vector<T>(length, [=](std::int64_t i, auto n) HWY_ATTR {
    store(fma(row.normalized(i, n), -slope, incoming(i, n) - shift) * V(row.scale), out + i, n);
  });
}

/// `sums` holds the weight's gradient, then the bias's.
template <class T>
void add_parameter_gradients(const SavedRow<T> row, std::int64_t length, T* sums) {
  for_each_vector<T>(length, [=](std::int64_t i, auto n) HWY_ATTR {
    const Vec<T> grad = load(row.grad + i, n);
    store(fma(grad, row.normalized(i, n), load(sums + i, n)), sums + i, n);
    store(grad + load(sums + length + i, n), sums + length + i, n);
  });
}

// The rows are divided into a few parts, each with its own sums for the parameters. Those are in
// f64, and take in the sums of a batch of rows at a time.
constexpr std::int64_t kMaxParts = 32;
constexpr std::int64_t kBatch = 32;

template <class T>
Status layer_norm_grad(const Call& call) {
  const Operand& dx = call.writes[0];
  const Operand& x = call.reads[1];
  const std::int64_t length = row_length(x);
  if (length == 0) return {};
  const std::int64_t count = x.count / length;
  const std::int64_t share =
      std::max({kBatch, items_per_tile(kLayerNormCost * length), ceil_div(count, kMaxParts)});
  const std::int64_t parts = std::max<std::int64_t>(ceil_div(count, share), 1);
  const std::int64_t width = call.writes[1].present() || call.writes[2].present() ? 2 * length : 0;

  const Scratch<double> scratch(parts * width + length);
  if (!scratch) return scratch.failure();
  double* const totals = scratch.data();
  const T* weight =
      read_optional(call.reads[4], length, reinterpret_cast<T*>(totals + parts * width));
  const auto* means = static_cast<const T*>(call.reads[2].data);
  const auto* scales = static_cast<const T*>(call.reads[3].data);
  if (count == 0) std::fill_n(totals, width, 0.0);

  const Status status = parallel_for_with_room<T>(
      count, share, width + 3 * length,
      [&](std::int64_t begin, std::int64_t end, T* sums) HWY_ATTR {
        T* const stage = sums + width;
        double* const total = totals + begin / share * width;
        std::fill_n(total, width, 0.0);
        for (std::int64_t first = begin; first < end; first += kBatch) {
          std::fill_n(sums, width, T());
          for (std::int64_t r = first; r < std::min(end, first + kBatch); ++r) {
            const SavedRow<T> row{read_run(call.reads[0], r * length, 1, length, stage),
                                  read_run(x, r * length, 1, length, stage + length),
                                  means ? means[r] : 0, scales[r]};
            if (width != 0) add_parameter_gradients(row, length, sums);
            if (!dx.present()) continue;
            T* const out = result_run(dx, r * length, stage + 2 * length);
            input_gradient(row, means != nullptr, weight, length, out);
            write_run(dx, r * length, 1, length, out);
          }
          for (std::int64_t i = 0; i < width; ++i) total[i] += sums[i];
        }
      });
  if (status.code != Status::Ok) return status;

  for (std::int64_t part = 1; part < parts; ++part) {
    for (std::int64_t i = 0; i < width; ++i) totals[i] += totals[part * width + i];
  }
  if (call.writes[1].present()) write_run(call.writes[1], 0, 1, length, totals);
  if (call.writes[2].present()) write_run(call.writes[2], 0, 1, length, totals + length);
  return {};
}

}  // namespace

void add_layer_norm(Table& table) {
  table[Op::LayerNorm] = in_wide_type<layer_norm<float>, layer_norm<double>>;
  table[Op::LayerNormGrad] = in_wide_type<layer_norm_grad<float>, layer_norm_grad<double>>;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
