// Advanced indexing in every short mixture of indices, and the corners of the operations near it.
#include <algorithm>
#include <limits>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

using indexing::None;
using indexing::Slice;
using indexing::TensorIndex;

void read_and_write(const std::vector<TensorIndex>& indices) {
  const Tensor x = sample({2, 3, 2});
  const Tensor part = x.index(indices);
  note_text("part", text_of(part.sizes(), part.is_alias_of(x) ? " shared" : " new"));
  note_values("read", part, kFloat32);
  note_values("filled", x.clone().index_put_(indices, 7), kFloat32);
  note_values("written", x.clone().index_put_(indices, -part.unsqueeze(0)), kFloat32);
}

void index_mixtures() {
  const std::pair<const char*, TensorIndex> kinds[] = {
      {"None", None},
      {"...", "..."},
      {"-1", -1},
      {"true", true},
      {"false", false},
      {"1:", Slice(1)},
      {"vector", torch::tensor({-1, 0})},
      {"column", torch::tensor({{1}, {0}})},
      {"number", torch::tensor(1)},
      {"mask", torch::tensor({true, true})},
      {"wide mask", torch::tensor({{false, true}, {false, false}, {true, false}})},
  };
  std::vector<TensorIndex> indices;
  const std::function<void()> extend = [&] {
    for (const auto& each : kinds) {
      const auto is_second_ellipsis = [&](const TensorIndex& earlier) {
        return earlier.is_ellipsis() && each.second.is_ellipsis();
      };
      if (std::any_of(indices.begin(), indices.end(), is_second_ellipsis)) continue;
      indices.push_back(each.second);
      scenario(each.first, [&] {
        scenario("alone", [&] { read_and_write(indices); });
        if (indices.size() < 3) extend();
      });
      indices.pop_back();
    }
  };
  extend();
}

void index_corners() {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const Tensor x = sample({2, 3});
  const Tensor one = torch::tensor({1});
  const Tensor odd = torch::tensor({1.0, kNan, -0.0, 0.0, kNan, -2.0});
  OBSERVE(std::vector<TensorIndex>{None, "...", 0, true, Slice(1, None, 2), Slice(None, None, -1)});
  OBSERVE(x.index({"...", "..."}));
  OBSERVE(x.index({torch::tensor({1, 0}, kUInt8)}));
  OBSERVE(x.index({one.to(kInt32)}));
  OBSERVE(x.index({torch::tensor(true)}));
  OBSERVE(x.index({torch::tensor({2})}));
  OBSERVE(x.index_put({std::nullopt, one}, x[0][0], true));
  OBSERVE(x.clone().index_put_({one}, x[0].to(kFloat64)));
  OBSERVE(x.clone().index_put_({0}, x[1].to(kFloat64)));
  OBSERVE(x.clone().index_put_({x > 0}, torch::tensor(5)));
  OBSERVE(x.to(kInt64).index_put_({one}, 2.5));
  OBSERVE(x.gather(1, torch::tensor({{-1}})));
  OBSERVE(x.index_add(0, -one, x.slice(0, 1)));
  OBSERVE(x.index_add(0, one[0], x.slice(0, 1), 0.5));
  OBSERVE(x.take_along_dim(torch::tensor({{4}}), 1));
  OBSERVE(x.take(one.to(kInt32)));
  OBSERVE(x.cumsum(1, kInt32));
  OBSERVE(x.cumprod(0, kFloat64));
  OBSERVE(odd.argsort(true, 0, false));
  OBSERVE(odd.argsort(true, 0, true));
  OBSERVE(std::get<0>(odd.topk(3)));
  OBSERVE(std::get<1>(odd.median(0)));
  OBSERVE(odd.slice(0, 6).median());
  OBSERVE(one.slice(0, 1).median());
  OBSERVE(odd.nonzero());
  OBSERVE(torch::where(x[0][0]));
  OBSERVE(torch::searchsorted(torch::tensor({-1, 0, 1}), odd));
  OBSERVE(torch::searchsorted(odd.slice(0, 0, 2), 5, false, true));
  OBSERVE(torch::bucketize(0.5, one));
  OBSERVE(torch::tensor({2, 0, 2}).bincount(x[0]));
  OBSERVE(torch::tensor({2, 0, 2}, kUInt8).bincount(torch::tensor({1, 2, 3})));
  OBSERVE(one.slice(0, 1).bincount({}, 2));
  OBSERVE(x.repeat_interleave(one + 1, -1));
  OBSERVE(x.repeat_interleave(0, 1));
  OBSERVE(torch::repeat_interleave(one.to(kInt32)));
  OBSERVE(torch::tensor({0.0, 1.0}).multinomial(2));
  OBSERVE(torch::ones({0, 3}).multinomial(2));
  OBSERVE(torch::zeros({2}).multinomial(1));
}

}  // namespace

void observe_indexing() {
  scenario("mixtures", [] { index_mixtures(); });
  index_corners();
}

}  // namespace accrue::test
