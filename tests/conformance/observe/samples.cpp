#include "tests/conformance/observe/samples.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>

namespace accrue::test {
namespace {

Sizes strides_for(const Sizes& sizes, Layout layout) {
  std::vector<std::size_t> inner_to_outer(sizes.size());
  std::iota(inner_to_outer.rbegin(), inner_to_outer.rend(), 0);
  if (layout == Layout::ColumnMajor) std::reverse(inner_to_outer.begin(), inner_to_outer.end());
  if (layout == Layout::Gaps && sizes.size() > 2) {
    std::rotate(inner_to_outer.begin(), inner_to_outer.end() - 2, inner_to_outer.end() - 1);
  }
  Sizes strides(sizes.size());
  std::int64_t step = layout == Layout::Gaps ? 2 : 1;
  for (const std::size_t d : inner_to_outer) {
    strides[d] = step;
    step *= std::max<std::int64_t>(sizes[d], 1);
  }
  return strides;
}

}  // namespace

Tensor tensor_of(const Array& array, ScalarType type, Layout layout) {
  Values values = array.values;
  Tensor result = torch::empty_strided(array.sizes, strides_for(array.sizes, layout), type);
  if (values.empty()) return result;
  result.copy_(torch::from_blob(values.data(), array.sizes, kFloat64));
  if (layout != Layout::Broadcast || array.sizes.empty()) return result;
  return result.narrow(0, 0, 1).expand(array.sizes).detach();
}

Tensor sample(const Sizes& sizes, int salt, ScalarType type) {
  Array array{sizes, {}};
  for (std::int64_t i = 0, count = count_of(sizes); i < count; ++i) {
    const std::int64_t code = (i * 37 + salt * 59 + 11) % 127;
    if (isFloatingType(type)) {
      array.values.push_back((static_cast<double>(code) - 63.5) / 32);
    } else {
      array.values.push_back(static_cast<double>(code % (type == kBool ? 2 : 5)));
    }
  }
  return tensor_of(array, type);
}

Tensor sample_leaf(const Sizes& sizes, int salt, ScalarType type) {
  return sample(sizes, salt, type).requires_grad_();
}

Tensor sample_like(const Tensor& like, int salt) {
  return sample(like.sizes().vec(), salt, like.scalar_type());
}

Tensor sparse_sample(int salt) {
  return torch::sparse_coo_tensor(torch::tensor({{3, 0, 3}}), sample({3, 2}, salt), {4, 2});
}

}  // namespace accrue::test
