// Rows for reductions.
#include <algorithm>
#include <cmath>

#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

using V = const Values&;

double first_greatest(V v) {
  return static_cast<double>(std::max_element(v.begin(), v.end()) - v.begin());
}
double all_nonzero(V v) { return std::count(v.begin(), v.end(), 0) == 0; }
double any_nonzero(V v) { return std::count(v.begin(), v.end(), 0) < std::ssize(v); }

Formula p_norm(double p) {
  return [p](Values v) {
    for (double& each : v) each = std::isinf(p) ? std::abs(each) : std::pow(std::abs(each), p);
    if (std::isinf(p)) return p > 0 ? greatest(v) : *std::min_element(v.begin(), v.end());
    return std::pow(total(v), 1 / p);
  };
}

constexpr double kOrders[] = {1, 2, 3, 1.5, 0.5, -1, HUGE_VAL, -HUGE_VAL};

std::string named(const char* op, const Sizes& dims, bool keepdim) {
  std::string name = op;
  for (const std::int64_t dim : dims) name += " " + std::to_string(dim);
  return keepdim ? name + " keepdim" : name;
}

void add_whole(OpCases& cases, const Sizes& sizes) {
  const auto add = [&](std::string name, Operation run, Formula formula,
                       std::optional<ScalarType> type = {}) {
    cases.push_back({std::move(name),
                     {real(sizes)},
                     std::move(run),
                     reduction({}, false, std::move(formula)),
                     type});
  };
  // clang-format off
  add("sum", [](In x) { return sum(x[0]); }, total);
  add("mean", [](In x) { return mean(x[0]); }, average);
  add("norm", [](In x) { return norm(x[0]); }, p_norm(2));
  if (count_of(sizes) == 0) return;
  add("max", [](In x) { return max(x[0]); }, greatest);
  add("argmax", [](In x) { return argmax(x[0]); }, first_greatest, kInt64);
  for (const double p : kOrders) {
    add("norm " + std::to_string(p), [p](In x) { return norm(x[0], p); }, p_norm(p));
  }
  // clang-format on
}

void add_partial(OpCases& cases, const Sizes& sizes, const Sizes& dims, bool keep) {
  const auto add = [&](const std::string& op, Operation run, Formula formula,
                       std::optional<ScalarType> type = {}) {
    cases.push_back({named(op.c_str(), dims, keep),
                     {real(sizes)},
                     std::move(run),
                     reduction(dims, keep, std::move(formula)),
                     type});
  };
  // clang-format off
  add("sum", [=](In x) { return sum(x[0], IntArrayRef(dims), keep); }, total);
  add("mean", [=](In x) { return mean(x[0], IntArrayRef(dims), keep); }, average);
  const bool of_nothing = dims == Sizes{1} && sizes[1] == 0;
  for (const double p : kOrders) {
    if (of_nothing && (p < 0 || std::isinf(p))) continue;
    add("norm " + std::to_string(p), [=](In x) { return norm(x[0], p, dims, keep); }, p_norm(p));
  }
  if (dims.size() != 1 || of_nothing) return;
  const std::int64_t dim = dims[0];
  add("max", [=](In x) { return std::get<0>(max(x[0], dim, keep)); }, greatest);
  add("max's positions", [=](In x) { return std::get<1>(max(x[0], dim, keep)); }, first_greatest,
      kInt64);
  add("argmax", [=](In x) { return argmax(x[0], dim, keep); }, first_greatest, kInt64);
  // clang-format on
}

void add_truths(OpCases& cases, const Input& input) {
  const auto add = [&](std::string name, Operation run, Reference reference) {
    cases.push_back({std::move(name), {input}, std::move(run), std::move(reference), kBool});
  };
  // clang-format off
  add("all", [](In x) { return all(x[0]); }, reduction({}, false, all_nonzero));
  add("any", [](In x) { return any(x[0]); }, reduction({}, false, any_nonzero));
  add("all -1", [](In x) { return all(x[0], -1); }, reduction({-1}, false, all_nonzero));
  add("any 0 keepdim", [](In x) { return any(x[0], 0, true); }, reduction({0}, true, any_nonzero));
  // clang-format on
}

}  // namespace

OpCases reduction_cases() {
  OpCases cases;
  for (const Sizes& sizes : {Sizes{}, {1}, {19}, {2, 3, 2}, {3, 0}}) add_whole(cases, sizes);
  for (const bool keepdim : {false, true}) {
    for (const Sizes& dims : {Sizes{0}, {1}, {-1}, {2, 0}, {0, 1, 2}, {}}) {
      add_partial(cases, {2, 3, 2}, dims, keepdim);
    }
    add_partial(cases, {}, {0}, keepdim);
    add_partial(cases, {3, 1}, {1}, keepdim);
    add_partial(cases, {3, 0}, {1}, keepdim);
    add_partial(cases, {0, 3}, {1}, keepdim);
  }
  add_truths(cases, flags({2, 3}, {1, 1, 1, 0, 1, 0}));
  add_truths(cases, real({2, 3}, {0.25, 0, NAN, -0.5, 0, 0.5}));
  add_truths(cases, integers({2, 2}, {256, -1, 1LL << 32, 2}));
  add_truths(cases, flags({}, {0}));
  add_truths(cases, flags({2, 0}, {}));

  // clang-format off
  cases.insert(cases.end(), {
      {"argmax keepdim", {real({2, 3})}, [](In x) { return argmax(x[0], {}, true); },
       reduction({}, true, first_greatest), kInt64},
      {"sum", {integers({3}, {1LL << 40, -3, 1})}, [](In x) { return sum(x[0]); },
       reduction({}, false, total), kInt64},
      {"sum", {flags({2, 2}, {1, 0, 1, 1})}, [](In x) { return sum(x[0]); },
       reduction({}, false, total), kInt64},
      {"max", {integers({3}, {1LL << 40, (1LL << 40) + 1, -1})}, [](In x) { return max(x[0]); },
       reduction({}, false, greatest), kInt64},
      {"sum_to_size", {real({2, 3, 4})}, [](In x) { return x[0].sum_to_size({3, 1}); },
       [](const Arrays& x) { return Array{{3, 1}, reduction({0, 2}, false, total)(x).values}; }},
      {"sum_to_size of the same", {real({2, 3})}, [](In x) { return x[0].sum_to_size({2, 3}); },
       reshaped({2, 3})},
      {"sum_to_size", {real({0, 3})}, [](In x) { return x[0].sum_to_size({1, 3}); },
       reduction({0}, true, total)},
      {"sum_to_size of a number", {real({2, 3})}, [](In x) { return x[0].sum_to_size({}); },
       reduction({}, false, total)},
  });
  // clang-format on
  return cases;
}

}  // namespace accrue::test
