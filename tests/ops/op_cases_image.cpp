// Rows for pooling, for the norms over channels, and for resizing.
#include <algorithm>
#include <cmath>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

/// The windows along one dimension: for each, its places, including those in the padding.
using Taps = std::vector<Index>;

Taps sliding_taps(std::int64_t inputs, std::int64_t size, std::int64_t stride, std::int64_t padding,
                  std::int64_t dilation, bool ceil_mode) {
  const std::int64_t end = inputs + padding;
  Taps all;
  for (std::int64_t first = -padding; first < inputs; first += stride) {
    const std::int64_t last = first + (size - 1) * dilation;
    if (last >= end + (ceil_mode ? stride - 1 : 0)) break;
    Index& places = all.emplace_back();
    for (std::int64_t i = first; i <= last && i < end; i += dilation) places.push_back(i);
  }
  return all;
}

Taps adaptive_taps(std::int64_t inputs, std::int64_t outputs) {
  Taps all(outputs);
  for (std::int64_t o = 0; o < outputs; ++o) {
    for (std::int64_t i = 0; i < inputs; ++i) {
      if ((i + 1) * outputs > o * inputs && i * outputs < (o + 1) * inputs) all[o].push_back(i);
    }
  }
  return all;
}

/// What one window holds.
struct Pooled {
  Values values;
  Values positions;
  double padded_count = 1;
};

double pooled_max(const Pooled& w) { return std::ranges::max(w.values); }
double pooled_mean(const Pooled& w) {
  return total(w.values) / static_cast<double>(w.values.size());
}
double pooled_position(const Pooled& w) {
  return w.positions[std::ranges::max_element(w.values) - w.values.begin()];
}

Reference pooled(const std::vector<Taps>& taps,
                 const std::function<double(const Pooled&)>& formula) {
  return [=](const Arrays& x) {
    const std::size_t outer = x[0].sizes.size() - taps.size();
    const Sizes plane(x[0].sizes.begin() + outer, x[0].sizes.end());
    Sizes sizes = x[0].sizes;
    for (std::size_t d = 0; d < taps.size(); ++d) sizes[outer + d] = std::ssize(taps[d]);
    return tabulate(sizes, [&](const Index& out) {
      Pooled window;
      for (std::size_t d = 0; d < taps.size(); ++d)
        window.padded_count *= taps[d][out[outer + d]].size();
      double position = 0;
      tabulate(plane, [&](const Index& place) {
        Index in = out;
        bool is_inside = true;
        for (std::size_t d = 0; d < taps.size(); ++d) {
          is_inside &= std::ranges::count(taps[d][out[outer + d]], place[d]) > 0;
          in[outer + d] = place[d];
        }
        if (is_inside) {
          window.values.push_back(x[0].at(in));
          window.positions.push_back(position);
        }
        return ++position;
      });
      return formula(window);
    });
  };
}

struct PoolWindow {
  std::vector<Taps> taps() const {
    std::vector<Taps> all;
    all.reserve(kernel.size());
    for (std::size_t d = 0; d < kernel.size(); ++d) {
      all.push_back(sliding_taps(sizes[sizes.size() - kernel.size() + d], kernel[d],
                                 stride.empty() ? kernel[d] : stride[d], padding[d],
                                 dilation.empty() ? 1 : dilation[d], ceil_mode));
    }
    return all;
  }
  std::string suffix() const {
    return std::to_string(kernel.size()) + (ceil_mode ? "d, ceil" : "d");
  }

  Sizes sizes, kernel, stride, padding;
  bool ceil_mode = false;
  Sizes dilation{};
};

void add_max_pool(OpCases& cases, const PoolWindow& s) {
  const std::size_t d = s.kernel.size() - 1;
  const auto values = std::array{max_pool1d, max_pool2d, max_pool3d}[d];
  const auto both =
      std::array{max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices}[d];
  const Sizes dilation = s.dilation.empty() ? Sizes{1} : s.dilation;
  cases.push_back(
      {"max_pool" + s.suffix(),
       {real(s.sizes)},
       [=](In x) { return values(x[0], s.kernel, s.stride, s.padding, dilation, s.ceil_mode); },
       pooled(s.taps(), pooled_max)});
  cases.push_back({"indices of max_pool" + s.suffix(),
                   {real(s.sizes)},
                   [=](In x) {
                     return std::get<1>(
                         both(x[0], s.kernel, s.stride, s.padding, dilation, s.ceil_mode));
                   },
                   pooled(s.taps(), pooled_position),
                   kInt64});
}

void add_avg_pool(OpCases& cases, const PoolWindow& s, bool with_padding,
                  std::optional<std::int64_t> divisor = {}) {
  const auto run = [=](In x) {
    if (s.kernel.size() == 1)
      return avg_pool1d(x[0], s.kernel, s.stride, s.padding, s.ceil_mode, with_padding);
    return (s.kernel.size() == 2 ? avg_pool2d : avg_pool3d)(x[0], s.kernel, s.stride, s.padding,
                                                            s.ceil_mode, with_padding, divisor);
  };
  const auto average = [=](const Pooled& w) {
    if (divisor) return total(w.values) / static_cast<double>(*divisor);
    return with_padding ? total(w.values) / w.padded_count : pooled_mean(w);
  };
  const char* detail = divisor ? ", a divisor" : with_padding ? "" : ", padding left out";
  cases.push_back(
      {"avg_pool" + s.suffix() + detail, {real(s.sizes)}, run, pooled(s.taps(), average)});
}

void add_adaptive_pools(OpCases& cases, const Sizes& sizes, const Sizes& outputs) {
  std::vector<Taps> taps;
  taps.reserve(outputs.size());
  for (std::size_t d = 0; d < outputs.size(); ++d) {
    taps.push_back(adaptive_taps(sizes[sizes.size() - outputs.size() + d], outputs[d]));
  }
  const std::size_t d = outputs.size() - 1;
  const auto average = std::array{adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d}[d];
  const auto greatest =
      std::array{adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d}[d];
  const std::string rank = std::to_string(d + 1) + "d";
  cases.push_back({"adaptive_avg_pool" + rank,
                   {real(sizes)},
                   [=](In x) { return average(x[0], outputs); },
                   pooled(taps, pooled_mean)});
  cases.push_back({"adaptive_max_pool" + rank,
                   {real(sizes)},
                   [=](In x) { return std::get<0>(greatest(x[0], outputs)); },
                   pooled(taps, pooled_max)});
}

constexpr double kChannelEps = 0.125;

/// Normalises each element among those that `shares` pairs it with. Inputs 1 and 2, if there are
/// any, are the weight and the bias.
Reference normalized_among(const std::function<bool(const Index&, const Index&)>& shares) {
  return [=](const Arrays& x) {
    return tabulate(x[0].sizes, [&](const Index& i) {
      double count = 0, sum = 0, squares = 0;
      tabulate(x[0].sizes, [&](const Index& j) {
        if (!shares(i, j)) return count;
        sum += x[0].at(j);
        squares += x[0].at(j) * x[0].at(j);
        return ++count;
      });
      const double mean = sum / count;
      const double normal =
          (x[0].at(i) - mean) / std::sqrt(squares / count - mean * mean + kChannelEps);
      return x.size() > 1 ? normal * x[1].values[i[1]] + x[2].values[i[1]] : normal;
    });
  };
}

std::vector<Input> with_affine(const Sizes& sizes, bool affine) {
  std::vector<Input> inputs = {real(sizes)};
  inputs.resize(affine ? 3 : 1, real({sizes[1]}));
  return inputs;
}

Tensor affine_part(In x, std::size_t i) { return x.size() > 1 ? x[i] : Tensor(); }

void add_batch_norm(OpCases& cases, const Sizes& sizes, bool affine) {
  cases.push_back({"batch_norm", with_affine(sizes, affine),
                   [](In x) {
                     return batch_norm(x[0], affine_part(x, 1), affine_part(x, 2), {}, {}, true,
                                       0.1, kChannelEps, true);
                   },
                   normalized_among([](const Index& i, const Index& j) { return i[1] == j[1]; })});
}

/// Of two channels.
void add_fixed_norm(OpCases& cases, const char* name, decltype(&batch_norm) norm,
                    const Sizes& sizes) {
  cases.push_back(
      {name,
       {real(sizes), real({2}), real({2}), fixed({2}, {0.5, -1}), fixed({2}, {0.75, 2})},
       [=](In x) { return norm(x[0], x[1], x[2], x[3], x[4], false, 0.1, kChannelEps, true); },
       tabulated(sizes, [](const Arrays& x, const Index& i) {
         const auto of = [&](int k) { return x[k].values[i[1]]; };
         return (x[0].at(i) - of(3)) / std::sqrt(of(4) + kChannelEps) * of(1) + of(2);
       })});
}

void add_group_norm(OpCases& cases, const Sizes& sizes, std::int64_t groups, bool affine) {
  const std::int64_t width = sizes[1] / groups;
  cases.push_back({"group_norm", with_affine(sizes, affine),
                   [=](In x) {
                     return group_norm(x[0], groups, affine_part(x, 1), affine_part(x, 2),
                                       kChannelEps);
                   },
                   normalized_among([=](const Index& i, const Index& j) {
                     return i[0] == j[0] && i[1] / width == j[1] / width;
                   })});
}

void add_instance_norm(OpCases& cases, const Sizes& sizes, bool affine) {
  cases.push_back({"instance_norm", with_affine(sizes, affine),
                   [](In x) {
                     return instance_norm(x[0], affine_part(x, 1), affine_part(x, 2), {}, {}, true,
                                          0.1, kChannelEps, true);
                   },
                   normalized_among([](const Index& i, const Index& j) {
                     return i[0] == j[0] && i[1] == j[1];
                   })});
}

/// `place(d, i)` is where element `i` of resized dimension `d` lies among the old ones. Each old
/// element counts for less with its distance from there.
Reference resampled(const Sizes& sizes, const std::function<double(std::size_t, double)>& place) {
  return tabulated(sizes, [=](const Arrays& x, const Index& out) {
    return total(tabulate(x[0].sizes, [&](const Index& in) {
                   double term = in[0] == out[0] && in[1] == out[1] ? x[0].at(in) : 0;
                   for (std::size_t d = 2; d < sizes.size(); ++d) {
                     const double at =
                         std::clamp<double>(place(d - 2, out[d]), 0, x[0].sizes[d] - 1);
                     term *= std::max(0.0, 1 - std::abs(at - in[d]));
                   }
                   return term;
                 }).values);
  });
}

/// Old pixel (y, x) of channel (c, a, b) is new pixel (2y + a, 2x + b) of channel c.
Index before_shuffle(const Index& i) {
  return {i[0], i[1] * 4 + i[2] % 2 * 2 + i[3] % 2, i[2] / 2, i[3] / 2};
}

}  // namespace

OpCases pooling_cases() {
  OpCases cases;
  add_max_pool(cases, {{2, 1, 4, 5}, {2, 2}, {}, {0, 0}});
  add_max_pool(cases, {{1, 2, 4, 3}, {3, 3}, {2, 2}, {1, 1}, true});
  add_max_pool(cases, {{1, 4, 5}, {2, 3}, {1, 2}, {1, 1}, false, {3, 2}});
  add_max_pool(cases, {{2, 2, 5}, {2}, {2}, {1}, true});
  add_max_pool(cases, {{1, 3, 2, 3}, {2, 2, 2}, {1, 2, 2}, {0, 1, 0}, true});
  add_max_pool(cases, {{0, 2, 2, 2}, {2, 2}, {}, {0, 0}});

  add_avg_pool(cases, {{2, 1, 3, 5}, {2, 2}, {}, {0, 0}}, true);
  add_avg_pool(cases, {{1, 4, 4}, {3, 2}, {2, 3}, {1, 1}, true}, true);
  add_avg_pool(cases, {{1, 4, 4}, {3, 2}, {2, 3}, {1, 1}, true}, false);
  add_avg_pool(cases, {{1, 2, 3, 2}, {2, 2}, {1, 1}, {1, 0}}, true, -3);
  add_avg_pool(cases, {{2, 6}, {3}, {2}, {1}, true}, true);
  add_avg_pool(cases, {{1, 1, 3, 2, 3}, {2, 1, 2}, {1, 1, 2}, {0, 0, 1}}, false);
  add_avg_pool(cases, {{0, 2, 2, 2}, {2, 2}, {}, {0, 0}}, true);

  add_adaptive_pools(cases, {1, 2, 5, 2}, {3, 3});
  add_adaptive_pools(cases, {2, 2, 3}, {1, 1});
  add_adaptive_pools(cases, {2, 1, 7}, {3});
  add_adaptive_pools(cases, {1, 3, 2, 3}, {2, 1, 2});
  return cases;
}

OpCases channel_norm_cases() {
  OpCases cases;
  add_batch_norm(cases, {2, 2, 3, 3}, true);
  add_batch_norm(cases, {3, 2}, true);
  add_batch_norm(cases, {2, 2, 3}, false);
  add_batch_norm(cases, {0, 2, 3}, true);
  add_fixed_norm(cases, "batch_norm, eval", batch_norm, {1, 2, 3, 2});
  add_fixed_norm(cases, "batch_norm, eval", batch_norm, {3, 2});
  add_fixed_norm(cases, "instance_norm, eval", instance_norm, {2, 2, 2});
  add_group_norm(cases, {2, 4, 2}, 2, true);
  add_group_norm(cases, {2, 3}, 1, false);
  add_group_norm(cases, {0, 2, 3}, 2, true);
  add_instance_norm(cases, {2, 2, 3}, true);
  add_instance_norm(cases, {1, 2, 2, 2}, false);
  return cases;
}

OpCases resizing_cases() {
  // clang-format off
  return {
      {"upsample_nearest1d", {real({2, 1, 5})}, [](In x) { return upsample_nearest1d(x[0], {3}); },
       resampled({2, 1, 3}, [](std::size_t, double i) { return std::floor(i * 5 / 3); })},
      {"upsample_nearest2d", {real({1, 2, 2, 3})}, [](In x) { return upsample_nearest2d(x[0], {4, 4}); },
       resampled({1, 2, 4, 4}, [](std::size_t d, double i) { return std::floor(i * (d == 0 ? 0.5 : 0.75)); })},
      {"upsample_nearest2d by scales", {real({1, 1, 3, 3})},
       [](In x) { return upsample_nearest2d(x[0], std::nullopt, Values{1.6, 2.5}); },
       resampled({1, 1, 4, 7}, [](std::size_t d, double i) { return std::floor(i * (d == 0 ? 0.625 : 0.4)); })},
      {"upsample_linear1d", {real({2, 1, 3})}, [](In x) { return upsample_linear1d(x[0], {7}, false, std::optional(2.5)); },
       resampled({2, 1, 7}, [](std::size_t, double i) { return (i + 0.5) / 2.5 - 0.5; })},
      {"upsample_bilinear2d", {real({1, 2, 2, 4})}, [](In x) { return upsample_bilinear2d(x[0], {5, 3}, false); },
       resampled({1, 2, 5, 3}, [](std::size_t d, double i) { return (i + 0.5) * (d == 0 ? 0.4 : 4.0 / 3) - 0.5; })},
      {"upsample_bilinear2d, corners aligned", {real({2, 1, 2, 3})},
       [](In x) { return upsample_bilinear2d(x[0], {1, 4}, true); },
       resampled({2, 1, 1, 4}, [](std::size_t, double i) { return i * 2 / 3; })},
      {"upsample_bilinear2d to its own size", {real({1, 1, 2, 3})},
       [](In x) { return upsample_bilinear2d(x[0], {2, 3}, false); }, reshaped({1, 1, 2, 3})},
      {"upsample_bilinear2d", {real({0, 1, 2, 2})}, [](In x) { return upsample_bilinear2d(x[0], {3, 3}, false); },
       reshaped({0, 1, 3, 3})},
      {"pixel_shuffle", {real({1, 8, 1, 2})}, [](In x) { return pixel_shuffle(x[0], 2); },
       rearranged({1, 2, 2, 4}, before_shuffle)},
      {"pixel_unshuffle", {real({2, 2, 4})}, [](In x) { return pixel_unshuffle(x[0], 2); },
       rearranged({8, 1, 2}, [](const Index& i) { return Index{i[0] / 4, i[1] * 2 + i[0] / 2 % 2, i[2] * 2 + i[0] % 2}; })},
  };
  // clang-format on
}

}  // namespace accrue::test
