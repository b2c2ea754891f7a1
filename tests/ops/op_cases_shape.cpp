// Rows for copies, views, joins, and changes in place through views.
#include "tests/ops/op_cases.h"

namespace accrue::test {
namespace {

using At = const Index&;
using X = const Arrays&;

// clang-format off
OpCases copies_and_reshapes() {
  const Input cube = real({2, 3, 4});
  return {
      {"clone", {cube}, [](In x) { return clone(x[0]); }, reshaped({2, 3, 4})},
      {"clone", {real({})}, [](In x) { return clone(x[0]); }, reshaped({})},
      {"clone", {real({0, 2})}, [](In x) { return clone(x[0]); }, reshaped({0, 2})},
      {"contiguous", {cube}, [](In x) { return x[0].contiguous(); }, reshaped({2, 3, 4})},
      {"contiguous of a transpose", {real({2, 3})}, [](In x) { return x[0].t().contiguous(); },
       rearranged({3, 2}, [](At i) { return Index{i[1], i[0]}; })},
      {"to float64 and back", {cube}, [](In x) { return x[0].to(kFloat64, false, true).to(x[0]); },
       reshaped({2, 3, 4})},
      {"to the CPU and back", {cube}, [](In x) { return x[0].cpu().to(x[0].device()); },
       reshaped({2, 3, 4})},
      {"to int64", {real({4}, {-1.75, -0.5, 0.5, 1.75})}, [](In x) { return x[0].to(kInt64); },
       [](X) { return Array{{4}, {-1, 0, 0, 1}}; }, kInt64},
      {"to bool", {real({3}, {-0.5, 0, 0.25})}, [](In x) { return x[0].to(kBool); },
       [](X) { return Array{{3}, {1, 0, 1}}; }, kBool},
      {"view", {cube}, [](In x) { return x[0].contiguous().view({4, -1}); }, reshaped({4, 6})},
      {"view that splits", {cube}, [](In x) { return x[0].view({2, 3, 2, 1, 2}); },
       reshaped({2, 3, 2, 1, 2})},
      {"view", {real({})}, [](In x) { return x[0].view({1, 1}); }, reshaped({1, 1})},
      {"view", {real({1, 1})}, [](In x) { return x[0].view(Sizes()); }, reshaped({})},
      {"view", {real({0, 4})}, [](In x) { return x[0].view({2, -1, 2}); }, reshaped({2, 0, 2})},
      {"view_as", {real({6}), integers({2, 3}, {})}, [](In x) { return x[0].view_as(x[1]); },
       reshaped({2, 3})},
      {"reshape", {cube}, [](In x) { return reshape(x[0], {-1, 8}); }, reshaped({3, 8})},
      {"reshape", {real({2, 0})}, [](In x) { return reshape(x[0], {0, 5}); }, reshaped({0, 5})},
      {"reshape_as", {real({3, 2}), integers({2, 3}, {})},
       [](In x) { return x[0].reshape_as(x[1]); }, reshaped({2, 3})},
      {"reshape of a transpose", {real({2, 3})}, [](In x) { return x[0].t().reshape({6}); },
       rearranged({6}, [](At i) { return Index{i[0] % 2, i[0] / 2}; })},
      {"flatten", {cube}, [](In x) { return flatten(x[0]); }, reshaped({24})},
      {"flatten 1", {cube}, [](In x) { return flatten(x[0], 1); }, reshaped({2, 12})},
      {"flatten 0 to -2", {cube}, [](In x) { return flatten(x[0], 0, -2); }, reshaped({6, 4})},
      {"flatten", {real({})}, [](In x) { return flatten(x[0]); }, reshaped({1})},
      {"flatten 1", {real({0, 2, 3})}, [](In x) { return flatten(x[0], 1); }, reshaped({0, 6})},
      {"squeeze", {real({1, 3, 1})}, [](In x) { return squeeze(x[0]); }, reshaped({3})},
      {"squeeze -1", {real({1, 3, 1})}, [](In x) { return squeeze(x[0], -1); }, reshaped({1, 3})},
      {"squeeze 1", {real({1, 3})}, [](In x) { return squeeze(x[0], 1); }, reshaped({1, 3})},
      {"squeeze 0", {real({})}, [](In x) { return squeeze(x[0], 0); }, reshaped({})},
      {"unsqueeze 1", {real({2, 3})}, [](In x) { return unsqueeze(x[0], 1); }, reshaped({2, 1, 3})},
      {"unsqueeze -1", {real({2, 0})}, [](In x) { return unsqueeze(x[0], -1); }, reshaped({2, 0, 1})},
      {"unsqueeze 0", {real({})}, [](In x) { return unsqueeze(x[0], 0); }, reshaped({1})},
  };
}

OpCases views() {
  const Input cube = real({2, 3, 4});
  const Input wide = real({2, 5});
  const auto same = [](At i) { return i; };
  const auto columns = [](std::int64_t count, std::int64_t first, std::int64_t step = 1) {
    return rearranged({2, count}, [=](At i) { return Index{i[0], first + step * i[1]}; });
  };
  return {
      {"transpose", {cube}, [](In x) { return transpose(x[0], 0, -1); },
       rearranged({4, 3, 2}, [](At i) { return Index{i[2], i[1], i[0]}; })},
      {"transpose of one dimension", {wide}, [](In x) { return transpose(x[0], 1, -1); },
       reshaped({2, 5})},
      {"transpose", {real({})}, [](In x) { return transpose(x[0], 0, -1); }, reshaped({})},
      {"t", {wide}, [](In x) { return t(x[0]); },
       rearranged({5, 2}, [](At i) { return Index{i[1], i[0]}; })},
      {"t", {real({3})}, [](In x) { return t(x[0]); }, reshaped({3})},
      {"t", {real({})}, [](In x) { return t(x[0]); }, reshaped({})},
      {"t", {real({0, 2})}, [](In x) { return t(x[0]); }, reshaped({2, 0})},
      {"permute", {cube}, [](In x) { return permute(x[0], {-1, 0, 1}); },
       rearranged({4, 2, 3}, [](At i) { return Index{i[1], i[2], i[0]}; })},
      {"permute", {real({})}, [](In x) { return permute(x[0], {}); }, reshaped({})},
      {"expand", {real({3, 1})}, [](In x) { return x[0].expand({2, -1, 4}); },
       rearranged({2, 3, 4}, same)},
      {"expand", {real({})}, [](In x) { return x[0].expand({3}); }, rearranged({3}, same)},
      {"expand to nothing", {real({2, 1})}, [](In x) { return x[0].expand({2, 0}); },
       rearranged({2, 0}, same)},
      {"expand_as", {real({3}), integers({2, 3}, {})}, [](In x) { return x[0].expand_as(x[1]); },
       rearranged({2, 3}, same)},
      {"slice", {wide}, [](In x) { return slice(x[0], 1, 1, 4); }, columns(3, 1)},
      {"slice in steps", {wide}, [](In x) { return slice(x[0], -1, {}, {}, 2); }, columns(3, 0, 2)},
      {"slice from the end", {wide}, [](In x) { return slice(x[0], 1, -4, -1, 2); }, columns(2, 1, 2)},
      {"slice past both ends", {wide}, [](In x) { return slice(x[0], 1, -9, 99); }, columns(5, 0)},
      {"slice in one huge step", {wide}, [](In x) { return slice(x[0], 1, 2, INT64_MAX, 1LL << 40); },
       columns(1, 2)},
      {"slice backwards", {wide}, [](In x) { return slice(x[0], 1, 4, 2); }, columns(0, 4)},
      {"narrow", {wide}, [](In x) { return narrow(x[0], 1, 2, 3); }, columns(3, 2)},
      {"narrow from the end", {wide}, [](In x) { return narrow(x[0], -1, -2, 1); }, columns(1, 3)},
      {"narrow at the end", {wide}, [](In x) { return narrow(x[0], 1, 5, 0); }, columns(0, 5)},
      {"select", {cube}, [](In x) { return select(x[0], 1, -1); },
       rearranged({2, 4}, [](At i) { return Index{i[0], 2, i[1]}; })},
      {"select", {real({2, 0})}, [](In x) { return select(x[0], 0, 1); }, reshaped({0})},
      {"[1][3]", {wide}, [](In x) { return x[0][1][3]; }, rearranged({}, [](At) { return Index{1, 3}; })},
      {"split, the short last part", {wide}, [](In x) { return split(x[0], 2, 1).at(2); }, columns(1, 4)},
      {"split by sizes", {wide}, [](In x) { return x[0].split({1, 0, 4}, -1).at(2); }, columns(4, 1)},
      {"split, two parts", {wide}, [](In x) { Tensors p = split(x[0], 2, 1); return p[0] * p[1]; },
       tabulated({2, 2}, [](X x, At i) { return x[0].at(i) * x[0].at({i[0], i[1] + 2}); })},
      {"split", {real({0, 2})}, [](In x) { return split(x[0], 3).at(0); }, reshaped({0, 2})},
      {"chunk", {wide}, [](In x) { return chunk(x[0], 2, 1).at(1); }, columns(2, 3)},
      {"chunk into too many", {wide}, [](In x) { return chunk(x[0], 4, 1).back(); }, columns(1, 4)},
      {"chunk", {real({0, 2})}, [](In x) { return chunk(x[0], 3).at(2); }, reshaped({0, 2})},
  };
}

OpCases joins() {
  const auto by_last = [](X x, At i) { return x[i.back()].at({i.begin(), i.end() - 1}); };
  return {
      {"cat", {real({1, 3}), real({0, 3}), real({2, 3})}, [](In x) { return cat(x); },
       tabulated({3, 3}, [](X x, At i) { return i[0] < 1 ? x[0].at(i) : x[2].at({i[0] - 1, i[1]}); })},
      {"cat -1", {real({2, 2}), real({2, 3})}, [](In x) { return cat(x, -1); },
       tabulated({2, 5}, [](X x, At i) { return i[1] < 2 ? x[0].at(i) : x[1].at({i[0], i[1] - 2}); })},
      {"cat with itself", {real({3})}, [](In x) { return cat({x[0], x[0]}); },
       rearranged({6}, [](At i) { return Index{i[0] % 3}; })},
      {"cat after a placeholder", {real({0}), real({2, 3})}, [](In x) { return cat(x, 1); },
       [](X x) { return x[1]; }},
      {"cat", {real({0}), real({0})}, [](In x) { return cat(x); }, reshaped({0})},
      {"cat 1", {real({0, 2}), real({0, 3})}, [](In x) { return cat(x, 1); }, reshaped({0, 5})},
      {"cat of one", {real({2, 3})}, [](In x) { return cat(x); }, reshaped({2, 3})},
      {"stack", {real({2, 3}), real({2, 3})}, [](In x) { return stack(x); },
       tabulated({2, 2, 3}, [](X x, At i) { return x[i[0]].at(i); })},
      {"stack -1", {real({2, 3}), real({2, 3})}, [](In x) { return stack(x, -1); },
       tabulated({2, 3, 2}, by_last)},
      {"stack", {real({}), real({}), real({}), real({}), real({})}, [](In x) { return stack(x); },
       tabulated({5}, by_last)},
      {"stack 1", {real({0}), real({0})}, [](In x) { return stack(x, 1); }, reshaped({0, 2})},
  };
}

OpCases changes_through_views() {
  const Input matrix = real({2, 3});
  return {
      {"a row is scaled", {matrix, real({3})},
       [](In x) { Tensor y = x[0].clone(); y[1].mul_(x[1]); return y; },
       tabulated({2, 3}, [](X x, At i) { return x[0].at(i) * (i[0] == 1 ? x[1].at(i) : 1); })},
      {"a column is assigned", {matrix, real({2, 1})},
       [](In x) { Tensor y = x[0].clone(); y.narrow(1, 2, 1) = x[1]; return y; },
       tabulated({2, 3}, [](X x, At i) { return x[i[1] == 2 ? 1 : 0].at(i); })},
      {"an element is filled", {matrix, real({})},
       [](In x) { Tensor y = x[0].clone(); y.t()[2][0].fill_(x[1]); return y; },
       tabulated({2, 3}, [](X x, At i) { return x[i == Index{0, 2} ? 1 : 0].at(i); })},
      {"a view follows its base", {matrix, real({3})},
       [](In x) { Tensor y = x[0].clone(); Tensor row = y[1]; y.mul_(x[1]); return row; },
       tabulated({3}, [](X x, At i) { return x[0].at({1, i[0]}) * x[1].at(i); })},
      {"a view follows another", {matrix, real({3})},
       [](In x) { Tensor y = x[0].clone(); Tensor column = y.select(1, 2); y[0].add_(x[1]); return column; },
       tabulated({2}, [](X x, At i) { return x[0].at({i[0], 2}) + (i[0] == 0 ? x[1].at({2}) : 0); })},
      {"an expanded view follows its base", {real({3}), real({3})},
       [](In x) { Tensor y = x[0].clone(); Tensor rows = y.expand({2, 3}); y.mul_(x[1]); return rows; },
       tabulated({2, 3}, [](X x, At i) { return x[0].at(i) * x[1].at(i); })},
      {"a constant gains a history", {real({3})},
       [](In x) { Tensor y = zeros({2, 3}, x[0].options()); y[1].copy_(x[0]); return y; },
       tabulated({2, 3}, [](X x, At i) { return i[0] == 1 ? x[0].at(i) : 0; })},
      {"one row is added to another", {matrix},
       [](In x) { Tensor y = x[0].clone(); y[0].add_(y[1]); return y; },
       tabulated({2, 3}, [](X x, At i) { return x[0].at(i) + (i[0] == 0 ? x[0].at({1, i[1]}) : 0); })},
      {"an empty slice is zeroed", {matrix},
       [](In x) { Tensor y = x[0].clone(); y.slice(0, 2).zero_(); return y; }, reshaped({2, 3})},
  };
}
// clang-format on

}  // namespace

OpCases shape_cases() {
  OpCases cases;
  for (const OpCases& part : {copies_and_reshapes(), views(), joins(), changes_through_views()}) {
    cases.insert(cases.end(), part.begin(), part.end());
  }
  return cases;
}

}  // namespace accrue::test
