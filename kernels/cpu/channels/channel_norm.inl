// Batch, group and instance norm, and their gradients. A thread takes whole sets, so only its first
// pass over their elements has to wait for memory. Small sets go through each pass together, which
// lets one's sums and divisions overlap with the next one's.
//
// Runs are often too short to repay converting them to a buffer, so each type has its own loops.
#include "kernels/cpu/elements.h"
#include "kernels/cpu/rows/driver-inl.h"
#include "kernels/functors/norm_sets.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

/// Calls body(begin, end) for a few sets at a time.
template <class Body>
void for_sets(const NormSets& sets, const Body& body) {
  constexpr std::int64_t kCostOfRun = 32;
  constexpr std::int64_t kElementsTogether = 4096;
  const std::int64_t cost =
      std::max<std::int64_t>(sets.runs_per_set * (sets.length + kCostOfRun), 1);
  const std::int64_t together = ceil_div(kElementsTogether, cost);
  parallel_for(sets.count, items_per_tile(cost), [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += together) body(begin, std::min(begin + together, end));
  });
}

/// Calls body(run, channel) for each run of a set.
template <class Body>
HWY_INLINE void for_each_run(const NormSets sets, std::int64_t set, const Body& body) {
  for (std::int64_t k = 0; k < sets.runs_per_set; ++k) body(sets.run(set, k), sets.channel(set, k));
}

template <class T>
T* elements_of(const Operand& operand) {
  return static_cast<T*>(operand.data);
}

/// The mean of term(x) over a set. Vectors take in about as many terms as in row_sum.
template <class Stored, class Term, class T = Wide<Stored>>
HWY_INLINE T mean_over_set(const NormSets& sets, std::int64_t set, const Stored* x,
                           const Term& term) {
  constexpr std::int64_t kPiece = 128 * Vec<T>::kLanes;
  double total = 0;
  Vec<T> lanes;
  std::int64_t pending = 0;
  for (std::int64_t k = 0; k < sets.runs_per_set; ++k) {
    for (std::int64_t first = 0; first < sets.length; first += kPiece) {
      const Stored* piece = x + sets.run(set, k) * sets.length + first;
      const std::int64_t count = std::min(kPiece, sets.length - first);
      lanes = lanes + fold(
                          count, Vec<T>(),
                          [&](std::int64_t i, auto n) HWY_ATTR { return term(load(piece + i, n)); },
                          [](Vec<T> a, Vec<T> b) HWY_ATTR { return a + b; });
      pending += std::max(count, 4 * Vec<T>::kLanes);
      if (pending < kPiece) continue;
      total += sum_of_lanes(lanes);
      lanes = Vec<T>();
      pending = 0;
    }
  }
  return static_cast<T>(sets.mean_of(total + sum_of_lanes(lanes)));
}

template <class Stored, class T = Wide<Stored>>
void channel_norm_in(const Call& call) {
  using V = Vec<T>;
  const auto params = call.params.as<ChannelNormParams>();
  const NormSets sets(call.reads[0], params);
  const Stored* const x = elements_of<Stored>(call.reads[0]);
  Stored* const y = elements_of<Stored>(call.writes[0]);
  const T* const weights = elements_of<T>(call.reads[1]);
  const T* const biases = elements_of<T>(call.reads[2]);
  T* const means = elements_of<T>(params.is_fixed ? call.reads[3] : call.writes[1]);
  T* const variances = elements_of<T>(params.is_fixed ? call.reads[4] : call.writes[2]);

  for_sets(sets, [=](std::int64_t begin, std::int64_t end) HWY_ATTR {
    for (std::int64_t set = begin; set < end && !params.is_fixed; ++set) {
      means[set] = mean_over_set(sets, set, x, [](V value) HWY_ATTR { return value; });
    }
    // A second pass, since the mean of squares less the squared mean cancels.
    for (std::int64_t set = begin; set < end && !params.is_fixed; ++set) {
      variances[set] = mean_over_set(sets, set, x, [mean = means[set]](V value) HWY_ATTR {
        return (value - V(mean)) * (value - V(mean));
      });
    }
    for (std::int64_t set = begin; set < end; ++set) {
      const T mean = means[set];
      const T inverse = sets.inverse_deviation(variances[set]);
      for_each_run(sets, set, [&](std::int64_t run, std::int64_t channel) HWY_ATTR {
        const T scale = weights ? inverse * weights[channel] : inverse;
        const T shift = biases ? biases[channel] : 0;
        const Stored* const in = x + run * sets.length;
        Stored* const out = y + run * sets.length;
        for_each_vector<T>(sets.length, [=](std::int64_t i, auto n) HWY_ATTR {
          store(fma(load(in + i, n) - V(mean), V(scale), V(shift)), out + i, n);
        });
      });
    }
  });
}

template <class Stored, class T = Wide<Stored>>
class NormGradient {
  using V = Vec<T>;

 public:
  explicit NormGradient(const Call& call)
      : is_fixed_(call.params.as<ChannelNormParams>().is_fixed),
        sets_(call.reads[1], call.params.as<ChannelNormParams>()),
        grad_(elements_of<Stored>(call.reads[0])),
        x_(elements_of<Stored>(call.reads[1])),
        weights_(elements_of<T>(call.reads[2])),
        means_(elements_of<T>(call.reads[3])),
        variances_(elements_of<T>(call.reads[4])),
        dx_(elements_of<Stored>(call.writes[0])),
        of_weight_(elements_of<T>(call.writes[1])),
        of_bias_(elements_of<T>(call.writes[2])) {}

  void run() const {
    for_sets(sets_, [this](std::int64_t begin, std::int64_t end) HWY_ATTR {
      for (std::int64_t set = begin; set < end && of_weight_; ++set) write_shares(set);
      for (std::int64_t set = begin; set < end && dx_; ++set) write_input_gradient(set);
    });
  }

 private:
  HWY_INLINE void write_shares(std::int64_t set) const {
    const T mean = means_[set];
    const T inverse = sets_.inverse_deviation(variances_[set]);
    for_each_run(sets_, set, [&](std::int64_t run, std::int64_t /*channel*/) HWY_ATTR {
      const Stored* const grad = grad_ + run * sets_.length;
      const Stored* const x = x_ + run * sets_.length;
      of_weight_[run] = row_sum<T>(sets_.length, [=](std::int64_t i, auto n) HWY_ATTR {
        return load(grad + i, n) * ((load(x + i, n) - V(mean)) * V(inverse));
      });
      of_bias_[run] = row_sum<T>(
          sets_.length, [=](std::int64_t i, auto n) HWY_ATTR { return load(grad + i, n); });
    });
  }

  HWY_INLINE void write_input_gradient(std::int64_t set) const {
    const T mean = means_[set];
    const T inverse = sets_.inverse_deviation(variances_[set]);
    const auto correction = is_fixed_
                                ? NormCorrection<T>()
                                : sets_.correction(set, inverse, weights_, of_weight_, of_bias_);
    for_each_run(sets_, set, [&](std::int64_t run, std::int64_t channel) HWY_ATTR {
      const T scale = weights_ ? inverse * weights_[channel] : inverse;
      const Stored* const grad = grad_ + run * sets_.length;
      const Stored* const x = x_ + run * sets_.length;
      Stored* const dx = dx_ + run * sets_.length;
      if (is_fixed_) {
        return for_each_vector<T>(sets_.length, [=](std::int64_t i, auto n) HWY_ATTR {
          store(load(grad + i, n) * V(scale), dx + i, n);
        });
      }
      for_each_vector<T>(sets_.length, [=](std::int64_t i, auto n) HWY_ATTR {
        const V normal = (load(x + i, n) - V(mean)) * V(inverse);
        const V direct = fma(load(grad + i, n), V(scale), V(correction.shift));
        store(fma(normal, V(correction.slope), direct), dx + i, n);
      });
    });
  }

  bool is_fixed_;
  NormSets sets_;
  const Stored *grad_, *x_;
  const T *weights_, *means_, *variances_;
  Stored* dx_;
  T *of_weight_, *of_bias_;
};

Status channel_norm(const Call& call) noexcept {
  with_floating_type(call.reads[0].dtype,
                     [&]<class Stored>(Stored) { channel_norm_in<Stored>(call); });
  return {};
}

Status channel_norm_grad(const Call& call) noexcept {
  with_floating_type(call.reads[0].dtype,
                     [&]<class Stored>(Stored) { NormGradient<Stored>(call).run(); });
  return {};
}

}  // namespace

void add_channel_norm(Table& table) {
  table[Op::ChannelNorm] = channel_norm;
  table[Op::ChannelNormGrad] = channel_norm_grad;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
