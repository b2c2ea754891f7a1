// Softmax, its logarithm, and their gradients.
#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/rows/driver-inl.h"
#include "kernels/families/rows.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kSoftmaxCost = 8;

// Each step waits for the one before it in its row. Taking a group of rows through one step at a
// time lets short rows overlap in the processor.
constexpr std::int64_t kGroup = 32;

template <bool kLog, class T>
void normalize_group(T* out, const T* in, std::int64_t count, std::int64_t length,
                     bool zero_if_masked) {
  using V = Vec<T>;
  T peaks[kGroup];
  T sums[kGroup];
  for (std::int64_t r = 0; r < count; ++r) {
    const T peak = unordered_max(in + r * length, length);
    peaks[r] = zero_if_masked && peak == -std::numeric_limits<T>::infinity() ? 0 : peak;
  }
  for (std::int64_t r = 0; r < count; ++r) {
    const T* x = in + r * length;
    [[maybe_unused]] T* y = out + r * length;
    const V peak(peaks[r]);
    sums[r] = row_sum<T>(length, [=](std::int64_t i, auto n) HWY_ATTR {
      const V power = exp(keep_first(load(x + i, n) - peak, n));
      if constexpr (!kLog) store(power, y + i, n);
      return power;
    });
  }
  for_each_vector<T>(count, [&](std::int64_t i, auto n) HWY_ATTR {
    const V sum = load(sums + i, n);
    store(kLog ? log(sum) : select(sum == V(0), V(0), V(1) / sum), sums + i, n);
  });
  for (std::int64_t r = 0; r < count; ++r) {
    const T* x = in + r * length;
    T* y = out + r * length;
    const V peak(peaks[r]);
    const V normalizer(sums[r]);
    for_each_vector<T>(length, [=](std::int64_t i, auto n) HWY_ATTR {
      // The peak goes first: added to the logarithm, a large one would round it away.
      store(kLog ? load(x + i, n) - peak - normalizer : load(y + i, n) * normalizer, y + i, n);
    });
  }
}

template <bool kLog, class T>
Status softmax(const Call& call) {
  const bool zero_if_masked = !kLog && call.params.as<SoftmaxParams>().zero_if_masked;
  return for_each_rows<T>(call, 1, kSoftmaxCost, [=](const Rows<T>& rows) HWY_ATTR {
    for (std::int64_t r = 0; r < rows.count; r += kGroup) {
      normalize_group<kLog>(rows.out + r * rows.length, rows.in[0] + r * rows.length,
                            std::min(kGroup, rows.count - r), rows.length, zero_if_masked);
    }
  });
}

template <bool kLog, class T>
Status softmax_grad(const Call& call) {
  using V = Vec<T>;
  return for_each_rows<T>(call, 2, kLog ? kSoftmaxCost : 2, [](const Rows<T>& rows) HWY_ATTR {
    for (std::int64_t r = 0; r < rows.count; ++r) {
      const T* grad = rows.in[0] + r * rows.length;
      const T* y = rows.in[1] + r * rows.length;
      T* out = rows.out + r * rows.length;
      const V total(row_sum<T>(rows.length, [=](std::int64_t i, auto n) HWY_ATTR {
        return kLog ? load(grad + i, n) : load(grad + i, n) * load(y + i, n);
      }));
      for_each_vector<T>(rows.length, [=](std::int64_t i, auto n) HWY_ATTR {
        const V g = load(grad + i, n);
        const V result = load(y + i, n);
        store(kLog ? fma(exp(result), -total, g) : result * (g - total), out + i, n);
      });
    }
  });
}

}  // namespace

void add_softmax(Table& table) {
  table[Op::Softmax] = in_wide_type<softmax<false, float>, softmax<false, double>>;
  table[Op::LogSoftmax] = in_wide_type<softmax<true, float>, softmax<true, double>>;
  table[Op::SoftmaxGrad] = in_wide_type<softmax_grad<false, float>, softmax_grad<false, double>>;
  table[Op::LogSoftmaxGrad] = in_wide_type<softmax_grad<true, float>, softmax_grad<true, double>>;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
