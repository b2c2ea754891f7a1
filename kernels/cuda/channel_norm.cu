// Batch, group and instance norm, and their gradients. Each takes three launches: sums over each
// run, a thread for each set to combine those in float64, and a pass that writes the result. There
// are enough runs to fill a device where there would not be enough sets.
#include "kernels/cuda/rows.cuh"
#include "kernels/functors/norm_sets.h"

namespace accrue::detail::kernel::cuda {
namespace {

template <class T>
struct Moments {
  T mean;
  T squares;  ///< The sum of the squared distances from the mean.
};

template <class T>
struct RunMoments {
  ACCRUE_FN void operator()(const Row<T>& run) const {
    const T mean = run.mean([&](RowPart<T> part) { return part.of(x); });
    // A second pass, since the mean of squares less the squared mean cancels.
    const T squares = run.sum([&](RowPart<T> part) {
      return each([&](T value) { return (value - mean) * (value - mean); }, part.of(x));
    });
    if (run.leads()) moments[run.number] = {mean, squares};
  }

  Moments<T>* moments;
  Elements x;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    statistics_kernel(T* means, T* variances, const Moments<T>* moments, const NormSets sets) {
  for_each_index(sets.count, [&](std::int64_t set) {
    double sum = 0;
#pragma unroll 1
    for (std::int64_t k = 0; k < sets.runs_per_set; ++k) sum += moments[sets.run(set, k)].mean;
    const double mean = sum / static_cast<double>(sets.runs_per_set);
    double squares = 0;
#pragma unroll 1
    for (std::int64_t k = 0; k < sets.runs_per_set; ++k) {
      const Moments<T> run = moments[sets.run(set, k)];
      squares += run.squares + (run.mean - mean) * (run.mean - mean) * sets.length;
    }
    means[set] = static_cast<T>(mean);
    variances[set] = static_cast<T>(sets.mean_of(squares));
  });
}

/// What a run needs to know of its set and its channel.
template <class T>
struct Statistics {
  ACCRUE_FN T mean(std::int64_t run) const { return means[sets.set_of(run)]; }
  ACCRUE_FN T inverse_deviation(std::int64_t run) const {
    return sets.inverse_deviation(variances[sets.set_of(run)]);
  }
  ACCRUE_FN T weight(std::int64_t run) const { return weights ? weights[run % sets.channels] : 1; }

  NormSets sets;
  const T* means;
  const T* variances;
  const T* weights;
};

template <class T>
struct Normalize : Statistics<T> {
  ACCRUE_FN void operator()(const Row<T>& run) const {
    const T mean = this->mean(run.number);
    const T scale = this->inverse_deviation(run.number) * this->weight(run.number);
    const T shift = biases ? biases[run.number % this->sets.channels] : 0;
    run.for_each([&](RowPart<T> part) {
      part.write(y, each([&](T value) { return fma(value - mean, scale, shift); }, part.of(x)));
    });
  }

  const T* biases;
  Elements y, x;
};

template <class T>
struct RunShares : Statistics<T> {
  ACCRUE_FN void operator()(const Row<T>& run) const {
    const T mean = this->mean(run.number);
    const T inverse = this->inverse_deviation(run.number);
    const T aligned = run.sum([&](RowPart<T> part) {
      return each([&](T g, T value) { return g * ((value - mean) * inverse); }, part.of(grad),
                  part.of(x));
    });
    const T plain = run.sum([&](RowPart<T> part) { return part.of(grad); });
    if (!run.leads()) return;
    of_weight[run.number] = aligned;
    of_bias[run.number] = plain;
  }

  T *of_weight, *of_bias;
  Elements grad, x;
};

/// What reaches x through the statistics is shift + slope * (x normalised).
template <class T>
struct Correction {
  T shift;
  T slope;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    corrections_kernel(Correction<T>* corrections, const __grid_constant__ RunShares<T> shares) {
  const NormSets& sets = shares.sets;
  for_each_index(sets.count, [&](std::int64_t set) {
    double plain = 0;
    double aligned = 0;
#pragma unroll 1
    for (std::int64_t k = 0; k < sets.runs_per_set; ++k) {
      const std::int64_t run = sets.run(set, k);
      const double weight = shares.weight(run);
      plain += shares.of_bias[run] * weight;
      aligned += shares.of_weight[run] * weight;
    }
    const T inverse = sets.inverse_deviation(shares.variances[set]);
    corrections[set] = {static_cast<T>(-sets.mean_of(plain) * inverse),
                        static_cast<T>(-sets.mean_of(aligned) * inverse)};
  });
}

template <class T>
struct InputGradient : Statistics<T> {
  ACCRUE_FN void operator()(const Row<T>& run) const {
    const T mean = this->mean(run.number);
    const T inverse = this->inverse_deviation(run.number);
    const T scale = this->weight(run.number) * inverse;
    if (!corrections) {
      return run.for_each([&](RowPart<T> part) {
        part.write(dx, each([&](T g) { return g * scale; }, part.of(grad)));
      });
    }
    const Correction<T> correction = corrections[this->sets.set_of(run.number)];
    const auto result = [&](T g, T value) {
      return fma((value - mean) * inverse, correction.slope, fma(g, scale, correction.shift));
    };
    run.for_each([&](RowPart<T> part) { part.write(dx, each(result, part.of(grad), part.of(x))); });
  }

  const Correction<T>* corrections;  ///< Null for fixed statistics.
  Elements dx, grad, x;
};

template <class T>
T* data_of(const Operand& operand) {
  return static_cast<T*>(operand.data);
}

void channel_norm(const Call& call, Context& context) {
  const std::span<const Operand> out = call.writes;
  const std::span<const Operand> in = call.reads;
  const auto params = call.params.as<ChannelNormParams>();
  const NormSets sets(in[0], params);
  with_wide_type(in[0].dtype, [&]<class T>(T) {
    T* const means = data_of<T>(params.is_fixed ? in[3] : out[1]);
    T* const variances = data_of<T>(params.is_fixed ? in[4] : out[2]);
    if (!params.is_fixed) {
      auto* const moments = sets.runs > 0 ? context.scratch_of<Moments<T>>(sets.runs) : nullptr;
      for_rows_in<T>(RunMoments<T>{moments, in[0]}, sets.runs, sets.length, context);
      start(context, grid_for(sets.count, context), statistics_kernel<T>, means, variances, moments,
            sets);
    }
    const Statistics<T> statistics{sets, means, variances, data_of<T>(in[1])};
    for_rows_in<T>(Normalize<T>{statistics, data_of<T>(in[2]), out[0], in[0]}, sets.runs,
                   sets.length, context);
  });
}

void channel_norm_grad(const Call& call, Context& context) {
  const std::span<const Operand> out = call.writes;
  const std::span<const Operand> in = call.reads;
  const auto params = call.params.as<ChannelNormParams>();
  const NormSets sets(in[1], params);
  with_wide_type(in[1].dtype, [&]<class T>(T) {
    const Statistics<T> statistics{sets, data_of<T>(in[3]), data_of<T>(in[4]), data_of<T>(in[2])};
    const RunShares<T> shares{statistics, data_of<T>(out[1]), data_of<T>(out[2]), in[0], in[1]};
    if (out[1].present()) for_rows_in<T>(shares, sets.runs, sets.length, context);
    if (out[0].count == 0) return;
    Correction<T>* corrections = nullptr;
    if (!params.is_fixed) {
      corrections = context.scratch_of<Correction<T>>(sets.count);
      start(context, grid_for(sets.count, context), corrections_kernel<T>, corrections, shares);
    }
    for_rows_in<T>(InputGradient<T>{statistics, corrections, out[0], in[0], in[1]}, sets.runs,
                   sets.length, context);
  });
}

}  // namespace

void add_channel_norm(Launchers& table) {
  table[Op::ChannelNorm] = channel_norm;
  table[Op::ChannelNormGrad] = channel_norm_grad;
}

}  // namespace accrue::detail::kernel::cuda
