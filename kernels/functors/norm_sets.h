// The runs and sets of families/channel_norm.h, and the arithmetic that is done once for each.
#pragma once

#include <cmath>

#include "kernels/api.h"
#include "kernels/families/channel_norm.h"
#include "kernels/scalar_fn.h"

namespace accrue::detail::kernel {

/// The gradient that reaches x through its set's statistics is shift + slope * (x normalised).
template <class T>
struct NormCorrection {
  T shift;
  T slope;
};

/// Runs are numbered in the order of their addresses.
struct NormSets {
  NormSets(const Operand& x, const ChannelNormParams& params)
      : channels(x.sizes[1]),
        runs(x.sizes[0] * channels),
        length(runs == 0 ? 0 : x.count / runs),
        count(params.groups == 0 ? channels : x.sizes[0] * params.groups),
        runs_per_set(params.groups == 0 ? x.sizes[0] : channels / params.groups),
        groups(params.groups),
        epsilon(params.epsilon) {}

  /// The `k`th run of a set.
  ACCRUE_SCALAR_FN std::int64_t run(std::int64_t set, std::int64_t k) const {
    return groups == 0 ? k * channels + set : set * runs_per_set + k;
  }
  ACCRUE_SCALAR_FN std::int64_t set_of(std::int64_t run) const {
    return groups == 0 ? run % channels : run / runs_per_set;
  }
  ACCRUE_SCALAR_FN std::int64_t channel(std::int64_t set, std::int64_t k) const {
    return groups == 0 ? set : set % groups * runs_per_set + k;
  }

  /// The mean over a set's elements of terms that add up to `sum`.
  ACCRUE_SCALAR_FN double mean_of(double sum) const {
    return sum / static_cast<double>(runs_per_set * length);
  }

  template <class T>
  ACCRUE_SCALAR_FN T inverse_deviation(T variance) const {
    return 1 / std::sqrt(variance + static_cast<T>(epsilon));
  }

  /// From the runs' shares of the parameters' gradients. `weights` may be null.
  template <class T>
  ACCRUE_SCALAR_FN NormCorrection<T> correction(std::int64_t set, T inverse, const T* weights,
                                                const T* of_weight, const T* of_bias) const {
    double plain = 0;
    double aligned = 0;
    for (std::int64_t k = 0; k < runs_per_set; ++k) {
      const double weight = weights ? weights[channel(set, k)] : 1;
      plain += of_bias[run(set, k)] * weight;
      aligned += of_weight[run(set, k)] * weight;
    }
    return {static_cast<T>(-mean_of(plain) * inverse), static_cast<T>(-mean_of(aligned) * inverse)};
  }

  std::int64_t channels;
  std::int64_t runs;
  std::int64_t length;  ///< Of a run.
  std::int64_t count;   ///< Of the sets.
  std::int64_t runs_per_set;
  std::int64_t groups;
  double epsilon;
};

}  // namespace accrue::detail::kernel
