// Plain loops over doubles, from which the op table builds its expected values.
#include "tests/ops/reference.h"

#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>

namespace accrue::test {
namespace {

Sizes broadcast(Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  const std::size_t extra = a.size() - b.size();
  for (std::size_t dim = 0; dim < b.size(); ++dim) {
    if (b[dim] != 1) a[extra + dim] = b[dim];
  }
  return a;
}

std::size_t wrapped(std::int64_t dim, std::size_t rank) { return dim < 0 ? dim + rank : dim; }

Index index_of(std::int64_t position, const Sizes& sizes) {
  Index index(sizes.size());
  for (std::size_t dim = sizes.size(); dim-- > 0; position /= sizes[dim]) {
    index[dim] = position % sizes[dim];
  }
  return index;
}

}  // namespace

double Array::at(const Index& index) const {
  const std::size_t extra = index.size() - sizes.size();
  std::int64_t position = 0;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    position = position * sizes[dim] + (sizes[dim] == 1 ? 0 : index.at(extra + dim));
  }
  return values.at(position);
}

std::int64_t count_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

double total(const Values& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

double average(const Values& values) { return total(values) / static_cast<double>(values.size()); }

double greatest(const Values& values) { return *std::max_element(values.begin(), values.end()); }

double product_of(const Values& values) {
  return std::accumulate(values.begin(), values.end(), 1.0, std::multiplies());
}

double log_sum_exp(const Values& values) {
  double sum = 0;
  for (const double value : values) sum += std::exp(value);
  return std::log(sum);
}

Array tabulate(const Sizes& sizes, const std::function<double(const Index&)>& element) {
  Array result{sizes, {}};
  for (std::int64_t i = 0; i < count_of(sizes); ++i) {
    result.values.push_back(element(index_of(i, sizes)));
  }
  return result;
}

Values line_through(const Array& x, Index index, std::int64_t dim) {
  if (x.sizes.empty()) return x.values;
  std::int64_t& position = index[wrapped(dim, index.size())];
  Values line;
  for (position = 0; position < x.sizes[wrapped(dim, x.sizes.size())]; ++position) {
    line.push_back(x.at(index));
  }
  return line;
}

Array multiply(const Array& a, const Array& b, bool transposed) {
  Sizes sizes =
      broadcast({a.sizes.begin(), a.sizes.end() - 2}, {b.sizes.begin(), b.sizes.end() - 2});
  sizes.push_back(a.sizes.end()[-2]);
  sizes.push_back(b.sizes.end()[transposed ? -2 : -1]);
  return tabulate(sizes, [&](const Index& index) {
    Index in_b = index;
    if (transposed) in_b.end()[-2] = index.back();
    const Values row = line_through(a, index, -1);
    const Values column = line_through(b, in_b, transposed ? -1 : -2);
    return std::inner_product(row.begin(), row.end(), column.begin(), 0.0);
  });
}

Reference elementwise(Formula formula) {
  return [formula = std::move(formula)](const Arrays& inputs) {
    Sizes sizes;
    for (const Array& input : inputs) sizes = broadcast(sizes, input.sizes);
    return tabulate(sizes, [&](const Index& index) {
      Values arguments;
      for (const Array& input : inputs) arguments.push_back(input.at(index));
      return formula(arguments);
    });
  };
}

Reference reduction(Sizes dims, bool keepdim, Formula formula) {
  return [dims = std::move(dims), keepdim, formula = std::move(formula)](const Arrays& inputs) {
    const Array& x = inputs[0];
    Sizes kept = x.sizes;
    Sizes group(kept.size(), 1);
    Sizes sizes;
    for (std::size_t dim = 0; dim < kept.size(); ++dim) {
      bool reduced = dims.empty();
      for (const std::int64_t each : dims) reduced |= wrapped(each, kept.size()) == dim;
      if (reduced) std::swap(kept[dim], group[dim]);
      if (!reduced || keepdim) sizes.push_back(kept[dim]);
    }
    const Array results = tabulate(kept, [&](const Index& outer) {
      return formula(tabulate(group, [&](Index inner) {
                       for (std::size_t dim = 0; dim < inner.size(); ++dim)
                         inner[dim] += outer[dim];
                       return x.at(inner);
                     }).values);
    });
    return Array{sizes, results.values};
  };
}

Reference reshaped(Sizes sizes) {
  return [sizes = std::move(sizes)](const Arrays& x) { return Array{sizes, x[0].values}; };
}

Reference rearranged(Sizes sizes, std::function<Index(const Index&)> source) {
  return tabulated(std::move(sizes), [source = std::move(source)](const Arrays& x, const Index& i) {
    return x[0].at(source(i));
  });
}

Reference tabulated(Sizes sizes, std::function<double(const Arrays&, const Index&)> element) {
  return [sizes = std::move(sizes), element = std::move(element)](const Arrays& x) {
    return tabulate(sizes, [&](const Index& index) { return element(x, index); });
  };
}

}  // namespace accrue::test
