// Rows for matrix products and indexing.
#include <utility>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

using X = const Arrays&;
using Pair = std::pair<Sizes, Sizes>;

/// A vector is a row on the left and a column on the right, and that dimension is then dropped.
Array matrix_product(X x) {
  Array a = x[0];
  Array b = x[1];
  if (a.sizes.size() == 1) a.sizes.insert(a.sizes.begin(), 1);
  if (b.sizes.size() == 1) b.sizes.push_back(1);
  Array result = multiply(a, b);
  if (x[0].sizes.size() == 1) result.sizes.erase(result.sizes.end() - 2);
  if (x[1].sizes.size() == 1) result.sizes.pop_back();
  return result;
}

Array affine(X x) {
  const Array& weight = x[1];
  Array transposed = weight;
  if (weight.sizes.size() == 2) {
    transposed = tabulate({weight.sizes[1], weight.sizes[0]}, [&](const Index& i) {
      return weight.at({i[1], i[0]});
    });
  }
  Arrays terms = {matrix_product({x[0], transposed})};
  if (x.size() > 2) terms.push_back(x[2]);
  return elementwise(total)(terms);
}

Reference selected_along(std::size_t dim) {
  return [dim](X x) {
    Sizes sizes = x[0].sizes;
    if (sizes.empty()) return x[0];
    sizes[dim] = std::ssize(x[1].values);
    return tabulate(sizes, [&](Index i) {
      i[dim] = static_cast<std::int64_t>(x[1].values[i[dim]]);
      return x[0].at(i);
    });
  };
}

Array looked_up(X x) {
  Sizes sizes = x[1].sizes;
  sizes.push_back(x[0].sizes[1]);
  return {sizes, selected_along(0)(x).values};
}

void add_products(OpCases& cases) {
  const auto add = [&](const char* name, std::vector<Input> inputs, Operation run,
                       Reference reference) {
    cases.push_back({name, std::move(inputs), std::move(run), std::move(reference)});
  };
  // clang-format off
  for (const auto& [a, b] : {Pair{{2, 3}, {3, 4}}, {{1, 5}, {5, 1}}, {{3, 1}, {1, 2}},
                             {{0, 3}, {3, 2}}, {{2, 0}, {0, 3}}, {{2, 3}, {3, 0}}}) {
    add("mm", {real(a), real(b)}, [](In x) { return x[0].mm(x[1]); }, matrix_product);
  }
  for (const auto& [a, b] : {Pair{{3}, {3}}, {{3}, {3, 2}}, {{2, 3}, {3}}, {{2, 3}, {3, 2}},
                             {{2, 2, 3}, {3}}, {{3}, {2, 3, 2}}, {{2, 2, 3}, {3, 2}},
                             {{2, 3}, {2, 3, 2}}, {{2, 2, 3}, {2, 3, 1}}, {{1, 2, 3}, {2, 3, 2}},
                             {{2, 1, 1, 2}, {3, 2, 2}}, {{0}, {0}}, {{0, 2, 3}, {1, 3, 2}},
                             {{2, 2, 0}, {0, 3}}, {{2, 2, 0}, {2, 0, 3}}, {{2, 0, 3}, {3, 2}}}) {
    add("matmul", {real(a), real(b)}, [](In x) { return x[0].matmul(x[1]); }, matrix_product);
  }
  add("matmul with itself", {real({3, 3})}, [](In x) { return matmul(x[0], x[0]); },
      [](X x) { return multiply(x[0], x[0]); });
  add("matmul with a transpose", {real({2, 3}), real({4, 3})},
      [](In x) { return matmul(x[0], x[1].t()); }, affine);

  const auto with_bias = [](In x) { return linear(x[0], x[1], x[2]); };
  const auto without_bias = [](In x) { return linear(x[0], x[1]); };
  for (const auto& [a, b] : {Pair{{2, 3}, {4, 3}}, {{3}, {2, 3}}, {{2, 2, 3}, {2, 3}},
                             {{0, 3}, {2, 3}}, {{2, 0}, {3, 0}}, {{2, 3}, {0, 3}}}) {
    add("linear", {real(a), real(b), real({b[0]})}, with_bias, affine);
    add("linear", {real(a), real(b)}, without_bias, affine);
  }
  for (const Sizes& bias : {Sizes{}, {1}, {2, 1}, {2, 4}}) {
    add("linear", {real({2, 3}), real({4, 3}), real(bias)}, with_bias, affine);
  }
  add("linear", {real({2, 3}), real({3})}, without_bias, affine);
  // clang-format on
}

void add_lookups(OpCases& cases) {
  const auto add_select = [&](const Sizes& sizes, std::int64_t dim, const Input& index) {
    cases.push_back({"index_select " + std::to_string(dim),
                     {real(sizes), index},
                     [dim](In x) { return x[0].index_select(dim, x[1]); },
                     selected_along(dim < 0 ? dim + sizes.size() : dim)});
  };
  for (const std::int64_t dim : {0, 1, -1}) {
    add_select({2, 3, 2}, dim, integers({4}, {1, 0, 1, 1}));
  }
  add_select({4}, 0, integers({}, {2}));
  add_select({3, 2}, 0, integers({0}, {}));
  add_select({3, 0}, 0, integers({2}, {2, 0}));
  add_select({}, 0, integers({1}, {0}));

  for (const Input& index : {integers({5}, {3, 0, 3, 1, 3}), integers({2, 2}, {1, 2, 2, 0}),
                             integers({}, {2}), integers({2, 0}, {})}) {
    cases.push_back({"embedding",
                     {real({4, 3}), index},
                     [](In x) { return embedding(x[0], x[1]); },
                     looked_up});
  }
}

}  // namespace

OpCases product_cases() {
  OpCases cases;
  add_products(cases);
  add_lookups(cases);
  return cases;
}

}  // namespace accrue::test
