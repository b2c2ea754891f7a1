// Batch, group and instance norm, and their gradients. A thread takes a whole set, so only its
// first pass over the elements has to wait for memory.
#include "kernels/cpu/rows/driver-inl.h"
#include "kernels/functors/norm_sets.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

/// Runs are cut into pieces that stay in the first-level cache, and whose sums are short.
template <class T>
constexpr std::int64_t kPiece = 128 * Vec<T>::kLanes;

/// Calls body(offset, count) for the pieces of the `k`th run of a set.
template <class T, class Body>
HWY_INLINE void for_each_piece(const NormSets& sets, std::int64_t set, std::int64_t k,
                               const Body& body) {
  const std::int64_t offset = sets.run(set, k) * sets.length;
  for (std::int64_t first = 0; first < sets.length; first += kPiece<T>) {
    body(offset + first, std::min(kPiece<T>, sets.length - first));
  }
}

/// Calls body(set, room) for each set, with room for two pieces.
template <class T, class Body>
Status for_each_set(const NormSets& sets, const Body& body) {
  constexpr std::int64_t kCostOfRun = 32;
  return parallel_for_with_room<T>(
      sets.count, items_per_tile(sets.runs_per_set * (sets.length + kCostOfRun)), 2 * kPiece<T>,
      [&](std::int64_t begin, std::int64_t end, T* room) HWY_ATTR {
        for (std::int64_t set = begin; set < end; ++set) body(set, room);
      });
}

template <class T>
T element_or(const Operand& operand, std::int64_t i, T otherwise) {
  return operand.present() ? static_cast<const T*>(operand.data)[i] : otherwise;
}

/// The mean of term(x) over a set.
template <class T, class Term>
HWY_INLINE T mean_over_set(const NormSets& sets, std::int64_t set, const Operand& x, T* room,
                           const Term& term) {
  double sum = 0;
  for (std::int64_t k = 0; k < sets.runs_per_set; ++k) {
    for_each_piece<T>(sets, set, k, [&](std::int64_t offset, std::int64_t count) HWY_ATTR {
      const T* values = read_run(x, offset, 1, count, room);
      sum += short_sum<T>(
          count, [&](std::int64_t i, auto n) HWY_ATTR { return term(load(values + i, n)); });
    });
  }
  return static_cast<T>(sets.mean_of(sum));
}

template <class T>
Status channel_norm_in(const Call& call) {
  using V = Vec<T>;
  const auto params = call.params.as<ChannelNormParams>();
  const Operand& x = call.reads[0];
  const Operand& y = call.writes[0];
  const NormSets sets(x, params);
  T* const means = static_cast<T*>((params.is_fixed ? call.reads[3] : call.writes[1]).data);
  T* const variances = static_cast<T*>((params.is_fixed ? call.reads[4] : call.writes[2]).data);

  return for_each_set<T>(sets, [&](std::int64_t set, T* room) HWY_ATTR {
    if (!params.is_fixed) {
      means[set] = mean_over_set(sets, set, x, room, [](V value) HWY_ATTR { return value; });
      // A second pass, since the mean of squares less the squared mean cancels.
      variances[set] = mean_over_set(sets, set, x, room, [mean = means[set]](V value) HWY_ATTR {
        return (value - V(mean)) * (value - V(mean));
      });
    }
    const T mean = means[set];
    const T inverse = sets.inverse_deviation(variances[set]);
    for (std::int64_t k = 0; k < sets.runs_per_set; ++k) {
      const std::int64_t channel = sets.channel(set, k);
      const T scale = inverse * element_or<T>(call.reads[1], channel, 1);
      const T shift = element_or<T>(call.reads[2], channel, 0);
      for_each_piece<T>(sets, set, k, [&](std::int64_t offset, std::int64_t count) HWY_ATTR {
        const T* values = read_run(x, offset, 1, count, room);
        T* const out = result_run(y, offset, room);
        for_each_vector<T>(count, [=](std::int64_t i, auto n) HWY_ATTR {
          store(fma(load(values + i, n) - V(mean), V(scale), V(shift)), out + i, n);
        });
        write_run(y, offset, 1, count, out);
      });
    }
  });
}

/// The backward pass of one set.
template <class T>
class SetGradient {
  using V = Vec<T>;

 public:
  SetGradient(const Call& call, const NormSets& sets, std::int64_t set, T* room)
      : call_(call),
        sets_(sets),
        set_(set),
        room_(room),
        mean_(static_cast<const T*>(call.reads[3].data)[set]),
        inverse_(sets.inverse_deviation(static_cast<const T*>(call.reads[4].data)[set])) {}

  /// Writes a run's shares of the parameters' gradients, from which the set's sums follow.
  void sum_run(std::int64_t k) {
    double plain = 0;
    double aligned = 0;
    for_each_piece<T>(sets_, set_, k, [&](std::int64_t offset, std::int64_t count) HWY_ATTR {
      const T* grad = read_run(call_.reads[0], offset, 1, count, room_);
      const T* x = read_run(call_.reads[1], offset, 1, count, room_ + kPiece<T>);
      aligned += short_sum<T>(count, [=, this](std::int64_t i, auto n) HWY_ATTR {
        return load(grad + i, n) * normalized(load(x + i, n));
      });
      plain +=
          short_sum<T>(count, [=](std::int64_t i, auto n) HWY_ATTR { return load(grad + i, n); });
    });
    static_cast<T*>(call_.writes[1].data)[sets_.run(set_, k)] = static_cast<T>(aligned);
    static_cast<T*>(call_.writes[2].data)[sets_.run(set_, k)] = static_cast<T>(plain);
    aligned_ += aligned * weight(k);
    plain_ += plain * weight(k);
  }

  /// Writes dx. Unless the statistics are fixed, all runs must have been summed.
  void write_input_gradient(bool is_fixed) const {
    const Operand& dx = call_.writes[0];
    const auto shift = static_cast<T>(-sets_.mean_of(plain_) * inverse_);
    const auto slope = static_cast<T>(-sets_.mean_of(aligned_) * inverse_);
    const SetGradient self = *this;  // A copy, which the stores cannot alias.
    for (std::int64_t k = 0; k < sets_.runs_per_set; ++k) {
      const T scale = weight(k) * inverse_;
      for_each_piece<T>(sets_, set_, k, [&](std::int64_t offset, std::int64_t count) HWY_ATTR {
        const T* grad = read_run(call_.reads[0], offset, 1, count, room_);
        T* const out = result_run(dx, offset, room_);
        if (is_fixed) {
          for_each_vector<T>(count, [=](std::int64_t i, auto n) HWY_ATTR {
            store(load(grad + i, n) * V(scale), out + i, n);
          });
        } else {
          const T* x = read_run(call_.reads[1], offset, 1, count, room_ + kPiece<T>);
          for_each_vector<T>(count, [=](std::int64_t i, auto n) HWY_ATTR {
            const V direct = fma(load(grad + i, n), V(scale), V(shift));
            store(fma(self.normalized(load(x + i, n)), V(slope), direct), out + i, n);
          });
        }
        write_run(dx, offset, 1, count, out);
      });
    }
  }

 private:
  HWY_INLINE V normalized(V x) const { return (x - V(mean_)) * V(inverse_); }
  T weight(std::int64_t k) const {
    return element_or<T>(call_.reads[2], sets_.channel(set_, k), 1);
  }

  const Call& call_;
  const NormSets& sets_;
  std::int64_t set_;
  T* room_;
  T mean_;
  T inverse_;
  double plain_ = 0;    // The sum of gradient * weight.
  double aligned_ = 0;  // The same, with each term multiplied by the normalised x.
};

template <class T>
Status channel_norm_grad_in(const Call& call) {
  const auto params = call.params.as<ChannelNormParams>();
  const NormSets sets(call.reads[1], params);
  return for_each_set<T>(sets, [&](std::int64_t set, T* room) HWY_ATTR {
    SetGradient<T> gradient(call, sets, set, room);
    if (call.writes[1].present()) {
      for (std::int64_t k = 0; k < sets.runs_per_set; ++k) gradient.sum_run(k);
    }
    if (call.writes[0].present()) gradient.write_input_gradient(params.is_fixed);
  });
}

Status channel_norm(const Call& call) noexcept {
  return call.reads[0].dtype == kFloat64 ? channel_norm_in<double>(call)
                                         : channel_norm_in<float>(call);
}

Status channel_norm_grad(const Call& call) noexcept {
  return call.reads[0].dtype == kFloat64 ? channel_norm_grad_in<double>(call)
                                         : channel_norm_grad_in<float>(call);
}

}  // namespace

void add_channel_norm(Table& table) {
  table[Op::ChannelNorm] = channel_norm;
  table[Op::ChannelNormGrad] = channel_norm_grad;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
