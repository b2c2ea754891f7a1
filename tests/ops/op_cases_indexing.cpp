// The op table's rows for gathering, scattering, scans, sorting and advanced indexing.
#include <algorithm>
#include <numeric>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

using X = const Arrays&;
using At = const Index&;
using indexing::None;
using indexing::Slice;

/// Entry `i` of an index into `size` places.
std::int64_t entry_of(const Array& index, At i, std::int64_t size = 0) {
  const auto entry = static_cast<std::int64_t>(index.at(i));
  return entry < 0 ? entry + size : entry;
}

/// The first input, after value(i) has been written or added at place(i) for each i of `sizes`.
Reference written(const Sizes& sizes, bool adds, const std::function<Index(X, At)>& place,
                  const std::function<double(X, At)>& value) {
  return [=](X x) {
    return tabulate(x[0].sizes, [&](At target) {
      double element = x[0].at(target);
      tabulate(sizes, [&](At i) {
        if (place(x, i) == target) element = (adds ? element : 0) + value(x, i);
        return 0;
      });
      return element;
    });
  };
}

/// `formula` of the elements along `dim`, up to and including each one.
Reference running(std::int64_t dim, const Formula& formula) {
  return [=](X x) {
    return tabulate(x[0].sizes, [&](At i) {
      Values line = line_through(x[0], i, dim);
      line.resize(i[dim] + 1);
      return formula(line);
    });
  };
}

/// The sorted lines of the first input from rank `first` on, or else their positions.
Reference in_order(const Sizes& sizes, std::int64_t dim, bool descending, bool positions = false,
                   std::int64_t first = 0) {
  return tabulated(sizes, [=](X x, At i) {
    const Values line = line_through(x[0], i, dim);
    std::vector<int> order(line.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
      return descending ? line[a] > line[b] : line[a] < line[b];
    });
    return positions ? order[first + i[dim]] : line[order[first + i[dim]]];
  });
}

Reference listed(const Sizes& sizes, const Values& values) {
  return [=](X) { return Array{sizes, values}; };
}

/// The first input's elements at these row-major positions.
Reference taken(const Sizes& sizes, const Index& positions) {
  return [=](X x) {
    Array result{sizes, {}};
    for (const std::int64_t each : positions) result.values.push_back(x[0].values[each]);
    return result;
  };
}

// clang-format off
OpCases gathers_and_scatters() {
  const Input matrix = real({2, 3});
  const Input columns = integers({2, 2}, {2, 2, 0, 1});
  const Input distinct = integers({2, 2}, {2, 0, 0, 1});
  const Input slices = integers({3}, {2, 0, 2});
  const auto by_column = [](X x, At i) { return Index{i[0], entry_of(x[1], i)}; };
  const auto by_slice = [](X x, At i) { return Index{i[0], entry_of(x[1], {i[1]}, 3)}; };
  const auto source = [](X x, At i) { return x[2].at(i); };
  const auto three = [](X, At) { return 3.0; };
  return {
      {"gather 1", {matrix, columns}, [](In x) { return x[0].gather(1, x[1]); }, taken({2, 2}, {2, 2, 3, 4})},
      {"gather 0", {matrix, integers({3, 2}, {1, 0, 1, 1, 0, 1})}, [](In x) { return gather(x[0], 0, x[1]); },
       taken({3, 2}, {3, 1, 3, 4, 0, 4})},
      {"gather by an expanded index", {matrix, slices}, [](In x) { return x[0].gather(-1, x[1].expand({2, 3})); },
       taken({2, 3}, {2, 0, 2, 5, 3, 5})},
      {"gather", {real({}), integers({}, {0})}, [](In x) { return x[0].gather(0, x[1]); }, reshaped({})},
      {"gather", {matrix, integers({2, 0}, {})}, [](In x) { return x[0].gather(1, x[1]); }, taken({2, 0}, {})},
      {"take_along_dim", {matrix, integers({1, 2}, {-1, 0})}, [](In x) { return x[0].take_along_dim(x[1], 1); },
       taken({2, 2}, {2, 0, 5, 3})},
      {"take_along_dim", {real({1, 3}), columns}, [](In x) { return x[0].take_along_dim(x[1], 1); },
       taken({2, 2}, {2, 2, 0, 1})},
      {"take_along_dim of all", {matrix, columns}, [](In x) { return x[0].take_along_dim(x[1]); }, taken({4}, {2, 2, 0, 1})},
      {"take", {matrix, integers({2, 2}, {4, -1, 4, 0})}, [](In x) { return x[0].take(x[1]); }, taken({2, 2}, {4, 5, 4, 0})},
      {"scatter", {matrix, distinct, real({2, 2})}, [](In x) { return x[0].scatter(1, x[1], x[2]); },
       written({2, 2}, false, by_column, source)},
      {"scatter with repeats", {matrix, columns, real({2, 2})}, [](In x) { return x[0].scatter(1, x[1], x[2]); },
       written({2, 2}, false, by_column, source)},
      {"scatter_ a number", {matrix, columns}, [](In x) { return x[0].clone().scatter_(1, x[1], 3); },
       written({2, 2}, false, by_column, three)},
      {"scatter_add", {matrix, columns, real({2, 2})}, [](In x) { return x[0].scatter_add(1, x[1], x[2]); },
       written({2, 2}, true, by_column, source)},
      {"scatter_add_ to a view", {matrix, columns, real({2, 2})},
       [](In x) { Tensor y = x[0].clone(); y.t().scatter_add_(0, x[1].t(), x[2].t()); return y; },
       written({2, 2}, true, by_column, source)},
      {"index_add", {matrix, slices, matrix}, [](In x) { return x[0].index_add(1, x[1], x[2], 2); },
       written({2, 3}, true, by_slice, [](X x, At i) { return 2 * x[2].at(i); })},
      {"index_add_ of rows", {real({3, 2}), slices, real({3, 2})}, [](In x) { return x[0].clone().index_add_(0, x[1], x[2]); },
       written({3, 2}, true, [](X x, At i) { return Index{entry_of(x[1], {i[0]}), i[1]}; }, source)},
      {"index_copy", {matrix, integers({2}, {2, 0}), real({2, 2})}, [](In x) { return x[0].index_copy(1, x[1], x[2]); },
       written({2, 2}, false, by_slice, source)},
      {"index_copy_ with repeats", {matrix, slices, matrix}, [](In x) { return x[0].clone().index_copy_(1, x[1], x[2]); },
       written({2, 3}, false, by_slice, source)},
      {"index_fill", {matrix, slices, real({})}, [](In x) { return x[0].index_fill(1, x[1], x[2]); },
       written({2, 3}, false, by_slice, source)},
      {"index_fill_ a number", {matrix, integers({3}, {-1, 0, -1})}, [](In x) { return x[0].clone().index_fill_(-1, x[1], 3); },
       written({2, 3}, false, by_slice, three)},
  };
}

OpCases counted_results() {
  const Input matrix = real({2, 3});
  const Input sparse = fixed({2, 1, 3}, {0, 1.5, 0, -2, 0, 1});
  return {
      {"masked_select", {matrix, flags({3}, {1, 0, 1})}, [](In x) { return x[0].masked_select(x[1]); }, taken({4}, {0, 2, 3, 5})},
      {"masked_select", {real({3}), flags({2, 1}, {1, 1})}, [](In x) { return x[0].masked_select(x[1]); },
       taken({6}, {0, 1, 2, 0, 1, 2})},
      {"masked_select of nothing", {matrix, flags({}, {0})}, [](In x) { return x[0].masked_select(x[1]); }, taken({0}, {})},
      {"nonzero", {sparse}, [](In x) { return x[0].nonzero(); }, listed({3, 3}, {0, 0, 1, 1, 0, 0, 1, 0, 2}), kInt64},
      {"nonzero", {fixed({}, {2})}, [](In x) { return x[0].nonzero(); }, listed({1, 0}, {}), kInt64},
      {"nonzero", {fixed({2, 0}, {})}, [](In x) { return x[0].nonzero(); }, listed({0, 2}, {}), kInt64},
      {"where of a condition", {sparse}, [](In x) { return stack(where(x[0])); }, listed({3, 3}, {0, 1, 1, 0, 0, 0, 1, 0, 2}), kInt64},
      {"bincount", {integers({4}, {3, 1, 3, 0})}, [](In x) { return x[0].bincount({}, 6); }, listed({6}, {1, 1, 0, 2, 0, 0}), kInt64},
      {"repeat_interleave", {integers({4}, {0, 2, 0, 1})}, [](In x) { return repeat_interleave(x[0]); }, listed({3}, {1, 1, 3}), kInt64},
      {"repeat_interleave 1", {matrix, integers({3}, {2, 0, 1})}, [](In x) { return x[0].repeat_interleave(x[1], 1); },
       taken({2, 3}, {0, 0, 2, 3, 3, 5})},
      {"repeat_interleave twice", {real({2, 2})}, [](In x) { return x[0].repeat_interleave(2); }, taken({8}, {0, 0, 1, 1, 2, 2, 3, 3})},
      {"repeat_interleave twice, 0", {real({2, 2})}, [](In x) { return x[0].repeat_interleave(2, 0); },
       taken({4, 2}, {0, 1, 0, 1, 2, 3, 2, 3})},
  };
}

OpCases scans_and_sorts() {
  const Input matrix = real({2, 4});
  const Input ties = fixed({2, 4}, {1, 0, 1, -0.0, 2, 2, 2, 1});
  const Input steps = fixed({4}, {1, 2, 2, 4});
  const Input wanted = fixed({2, 2}, {2, 0.5, 4, 5});
  return {
      {"cumsum 1", {real({2, 3, 2})}, [](In x) { return x[0].cumsum(1); }, running(1, total)},
      {"cumsum -1", {matrix}, [](In x) { return cumsum(x[0], -1); }, running(1, total)},
      {"cumsum 0", {real({})}, [](In x) { return x[0].cumsum(0); }, reshaped({})},
      {"cumprod 0", {real({3, 2})}, [](In x) { return x[0].cumprod(0); }, running(0, product_of)},
      {"cumprod with zeros", {real({2, 4}, {0.5, 0, 1.5, -1, 0, 0.75, 0, 2})}, [](In x) { return x[0].cumprod(1); },
       running(1, product_of)},
      {"cumprod 0", {real({})}, [](In x) { return x[0].cumprod(0); }, reshaped({})},
      {"cumprod 1", {real({2, 0})}, [](In x) { return x[0].cumprod(1); }, reshaped({2, 0})},
      {"sort", {matrix}, [](In x) { return std::get<0>(x[0].sort()); }, in_order({2, 4}, 1, false)},
      {"sort 0, descending", {real({3, 2})}, [](In x) { return std::get<0>(sort(x[0], 0, true)); }, in_order({3, 2}, 0, true)},
      {"sort", {real({})}, [](In x) { return std::get<0>(x[0].sort()); }, reshaped({})},
      {"argsort", {ties}, [](In x) { return x[0].argsort(true, 1, false); }, in_order({2, 4}, 1, false, true), kInt64},
      {"argsort, descending", {ties}, [](In x) { return x[0].argsort(true, 1, true); }, in_order({2, 4}, 1, true, true), kInt64},
      {"topk", {matrix}, [](In x) { return std::get<0>(x[0].topk(2)); }, in_order({2, 2}, 1, true)},
      {"topk of the least", {real({3, 2})}, [](In x) { return std::get<0>(x[0].topk(1, 0, false)); }, in_order({1, 2}, 0, false)},
      {"topk of none", {matrix}, [](In x) { return std::get<0>(x[0].topk(0)); }, taken({2, 0}, {})},
      {"median", {real({2, 2}, {1, -1, 0.5, 2})}, [](In x) { return x[0].median(); }, taken({}, {2})},
      {"median 1, kept", {matrix}, [](In x) { return std::get<0>(x[0].median(1, true)); }, in_order({2, 1}, 1, false, false, 1)},
      {"median's position", {ties}, [](In x) { return std::get<1>(x[0].median(1)); }, listed({2}, {3, 0}), kInt64},
      {"searchsorted", {steps, wanted}, [](In x) { return searchsorted(x[0], x[1]); }, listed({2, 2}, {1, 0, 3, 4}), kInt64},
      {"searchsorted, right", {fixed({2, 3}, {1, 2, 2, 3, 4, 6}), wanted}, [](In x) { return searchsorted(x[0], x[1], true, true); },
       listed({2, 2}, {3, 0, 2, 2}), kInt32},
      {"searchsorted with a sorter", {fixed({3}, {4, 1, 2}), integers({3}, {1, 2, 0})},
       [](In x) { return searchsorted(x[0], 2, false, false, "right", x[1]); }, listed({}, {2}), kInt64},
      {"bucketize", {wanted, steps}, [](In x) { return bucketize(x[0], x[1], false, true); }, listed({2, 2}, {3, 0, 4, 4}), kInt64},
      {"multinomial of one category", {fixed({2, 3}, {0, 2, 0, 1, 0, 0})}, [](In x) { return x[0].multinomial(2, true); },
       listed({2, 2}, {1, 1, 0, 0}), kInt64},
  };
}

OpCases advanced_indexing() {
  const Input matrix = real({2, 3});
  const Input cube = real({2, 2, 3});
  const Input rows = integers({3}, {1, 0, -1});
  const Input columns = integers({3}, {2, 1, 2});
  const Input mask = flags({2, 3}, {0, 1, 0, 1, 0, 1});
  const auto by_pair = [](X x, At i) { return Index{entry_of(x[1], i, 2), entry_of(x[2], i, 3)}; };
  const auto fourth = [](X x, At i) { return x[3].at(i); };
  return {
      {"index by numbers and slices", {cube}, [](In x) { return x[0].index({-1, None, "...", Slice(None, None, 2)}); },
       taken({1, 2, 2}, {6, 8, 9, 11})},
      {"index by an ellipsis", {matrix}, [](In x) { return x[0].index({"..."}); }, reshaped({2, 3})},
      {"index by rows", {matrix, rows}, [](In x) { return x[0].index({x[1]}); }, taken({3, 3}, {3, 4, 5, 0, 1, 2, 3, 4, 5})},
      {"index by pairs", {matrix, rows, columns}, [](In x) { return x[0].index({x[1], x[2]}); }, taken({3}, {5, 1, 5})},
      {"index by a grid", {cube, integers({2, 1}, {1, 0}), integers({2}, {2, 0})}, [](In x) { return x[0].index({Slice(1), x[1], x[2]}); },
       taken({1, 2, 2}, {11, 9, 8, 6})},
      {"index by tensors apart", {cube, rows, columns}, [](In x) { return x[0].index({x[1], Slice(), x[2]}); },
       taken({3, 2}, {8, 11, 1, 4, 8, 11})},
      {"index by a mask", {cube, mask}, [](In x) { return x[0].index({Slice(), x[1]}); }, taken({2, 3}, {1, 3, 5, 7, 9, 11})},
      {"index by a mask and a tensor", {cube, flags({2, 2}, {0, 1, 1, 1}), columns}, [](In x) { return x[0].index({x[1], x[2]}); },
       taken({3}, {5, 7, 11})},
      {"index by true", {matrix}, [](In x) { return x[0].index({Slice(), true}); }, reshaped({2, 1, 3})},
      {"index by false", {matrix}, [](In x) { return x[0].index({false}); }, taken({0, 2, 3}, {})},
      {"index_put_ to a slice", {matrix, real({1, 1, 2})}, [](In x) { return x[0].clone().index_put_({0, Slice(1)}, x[1]); },
       written({2}, false, [](X, At i) { return Index{0, 1 + i[0]}; }, [](X x, At i) { return x[1].values[i[0]]; })},
      {"index_put_ to columns", {matrix, integers({2}, {-1, 0}), real({2, 1})},
       [](In x) { return x[0].clone().index_put_({"...", x[1]}, x[2]); },
       written({2, 2}, false, [](X x, At i) { return Index{i[0], entry_of(x[1], {i[1]}, 3)}; }, [](X x, At i) { return x[2].at(i); })},
      {"index_put_ of a number by a mask", {matrix, mask}, [](In x) { return x[0].clone().index_put_({x[1]}, 3); },
       elementwise([](const Values& x) { return x[1] != 0 ? 3 : x[0]; })},
      {"index_put_ by a mask", {matrix, mask, real({3})}, [](In x) { return x[0].clone().index_put_({x[1]}, x[2]); },
       written({3}, false, [](X, At i) { return Index{(2 * i[0] + 1) / 3, (2 * i[0] + 1) % 3}; }, [](X x, At i) { return x[2].at(i); })},
      {"index_put_ by tensors apart", {cube, integers({2}, {1, 0}), integers({2}, {2, 2}), real({2, 2})},
       [](In x) { return x[0].clone().index_put_({x[1], Slice(), x[2]}, x[3]); },
       written({2, 2}, false, [](X, At i) { return Index{1 - i[0], i[1], 2}; }, fourth)},
      {"index_put with repeats", {matrix, rows, columns, real({3})}, [](In x) { return x[0].index_put({x[1], x[2]}, x[3]); },
       written({3}, false, by_pair, fourth)},
      {"index_put_ that accumulates", {matrix, rows, columns, real({})},
       [](In x) { return x[0].clone().index_put_({x[1], x[2]}, x[3], true); }, written({3}, true, by_pair, fourth)},
  };
}
// clang-format on

}  // namespace

OpCases indexing_cases() {
  OpCases cases;
  for (const OpCases& part :
       {gathers_and_scatters(), counted_results(), scans_and_sorts(), advanced_indexing()}) {
    cases.insert(cases.end(), part.begin(), part.end());
  }
  return cases;
}

}  // namespace accrue::test
