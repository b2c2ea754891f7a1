// Rows for convolutions.
#include <utility>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

/// Each list has a value for every spatial dimension.
struct Sliding {
  Sizes result;
  Sizes stride, padding, dilation;
  std::int64_t groups = 1;
  bool transposed = false;
};

/// The inputs are x, the weight and perhaps a bias.
Reference slid(Sliding s) {
  return [s = std::move(s)](const Arrays& in) {
    const Array &x = in[0], &weight = in[1];
    const std::size_t dims = s.stride.size(), channel = x.sizes.size() - dims - 1;
    const std::int64_t inputs = x.sizes[channel] / s.groups, outputs = s.result[channel] / s.groups;
    Sizes terms(weight.sizes.begin() + 2, weight.sizes.end());
    terms.push_back(inputs);
    return tabulate(s.result, [&](const Index& at) {
      const std::int64_t filter = at[channel];
      const Array products = tabulate(terms, [&](const Index& term) {
        Index from = at;
        from[channel] = filter / outputs * inputs + term.back();
        Index tap =
            s.transposed ? Index{from[channel], filter % outputs} : Index{filter, term.back()};
        for (std::size_t d = 0; d < dims; ++d) {
          const std::int64_t shift = term[d] * s.dilation[d] - s.padding[d];
          std::int64_t& i = from[channel + 1 + d];
          if (s.transposed && (i - shift) % s.stride[d] != 0) return 0.0;
          i = s.transposed ? (i - shift) / s.stride[d] : i * s.stride[d] + shift;
          if (i < 0 || i >= x.sizes[channel + 1 + d]) return 0.0;
          tap.push_back(term[d]);
        }
        return x.at(from) * weight.at(tap);
      });
      return total(products.values) + (in.size() > 2 ? in[2].values[filter] : 0);
    });
  };
}

}  // namespace

OpCases convolution_cases() {
  return {
      {"conv1d",
       {real({2, 2, 4}), real({2, 2, 2}), real({2})},
       [](In x) { return conv1d(x[0], x[1], x[2]); },
       slid({{2, 2, 3}, {1}, {0}, {1}})},
      {"conv1d of one sample, strided, padded and dilated",
       {real({2, 7}), real({1, 2, 3})},
       [](In x) { return conv1d(x[0], x[1], {}, 3, 2, 2); },
       slid({{1, 3}, {3}, {2}, {2}})},
      {"conv1d, same, with an even kernel",
       {real({1, 1, 5}), real({2, 1, 4})},
       [](In x) { return conv1d(x[0], x[1], {}, 1, "same"); },
       slid({{1, 2, 5}, {1}, {1}, {1}})},
      {"conv1d of no samples",
       {real({0, 1, 3}), real({2, 1, 2}), real({2})},
       [](In x) { return conv1d(x[0], x[1], x[2]); },
       slid({{0, 2, 2}, {1}, {0}, {1}})},
      {"conv2d, strided and padded",
       {real({1, 2, 3, 3}), real({2, 2, 2, 1}), real({2})},
       [](In x) {
         return conv2d(x[0], x[1], x[2], {1, 2}, {1, 0});
       },
       slid({{1, 2, 4, 2}, {1, 2}, {1, 0}, {1, 1}})},
      {"conv2d, depthwise and valid",
       {real({1, 2, 3, 2}), real({4, 1, 2, 2})},
       [](In x) {
         return conv2d(x[0], x[1], {}, 1, "valid", {2, 1}, 2);
       },
       slid({{1, 4, 1, 1}, {1, 1}, {0, 0}, {2, 1}, 2})},
      {"conv3d",
       {real({1, 1, 3, 2, 2}), real({1, 1, 2, 1, 2}), real({1})},
       [](In x) {
         return conv3d(x[0], x[1], x[2], {2, 1, 1}, {1, 0, 0});
       },
       slid({{1, 1, 2, 2, 1}, {2, 1, 1}, {1, 0, 0}, {1, 1, 1}})},
      {"conv_transpose1d with gaps",
       {real({2, 1, 3}), real({1, 2, 2}), real({2})},
       [](In x) { return conv_transpose1d(x[0], x[1], x[2], 3, 1, 2); },
       slid({{2, 2, 8}, {3}, {1}, {1}, 1, true})},
      {"conv_transpose1d of one sample, dilated",
       {real({2, 3}), real({2, 1, 3})},
       [](In x) { return conv_transpose1d(x[0], x[1], {}, 2, 1, 1, 1, 3); },
       slid({{1, 10}, {2}, {1}, {3}, 1, true})},
      {"conv_transpose2d in groups",
       {real({1, 2, 2, 2}), real({2, 2, 3, 1}), real({4})},
       [](In x) {
         return conv_transpose2d(x[0], x[1], x[2], {2, 1}, {1, 0}, {1, 0}, 2);
       },
       slid({{1, 4, 4, 2}, {2, 1}, {1, 0}, {1, 1}, 2, true})},
      {"conv_transpose3d",
       {real({1, 2, 2, 1, 2}), real({2, 1, 1, 2, 2})},
       [](In x) {
         return conv_transpose3d(x[0], x[1], {}, {1, 1, 2});
       },
       slid({{1, 1, 2, 2, 4}, {1, 1, 2}, {0, 0, 0}, {1, 1, 1}, 1, true})},
  };
}

}  // namespace accrue::test
