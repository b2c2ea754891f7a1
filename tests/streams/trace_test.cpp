// The trace of accumulations, and the graph's export.
#include <nlohmann/json.hpp>

#include "tests/streams/support.h"

namespace {

using autograd::Accumulation;
using Action = Accumulation::Action;
using Tracing = QuietTest;

std::vector<std::pair<Action, std::string>> leaf_sums(const std::function<void()>& work) {
  const autograd::Trace trace;
  work();
  std::vector<std::pair<Action, std::string>> sums;
  for (const Accumulation& each : trace.accumulations()) {
    if (each.into_leaf) sums.emplace_back(each.action, each.reason);
  }
  return sums;
}

auto Did(Action action, const char* why = "") {
  return ElementsAre(::testing::Pair(action, HasSubstr(why)));
}

TEST_F(Tracing, SaysWhatWasDoneAndWhy) {
  const Tensor w = ones({2, 2}).requires_grad_();
  EXPECT_THAT(leaf_sums([&] { (w * 2).sum().backward(); }), Did(Action::Adopted));
  EXPECT_THAT(leaf_sums([&] { (w * 2).sum().backward(); }), Did(Action::AddedInPlace));
  EXPECT_THAT(leaf_sums([&] { mm(ones({1, 2}), w).sum().backward(); }), Did(Action::Fused));
  EXPECT_THAT(leaf_sums([&] { backward_recording(w.sum()); }),
              Did(Action::AddedToCopy, "create_graph"));
  EXPECT_THAT(w.grad(), IsAll(6));
  w.mutable_grad().reset();
  const Tensor seed = ones({2, 2});
  EXPECT_THAT(leaf_sums([&] { w.backward(seed); }), Did(Action::Copied, "held elsewhere"));
}

TEST_F(Tracing, AccumulationsOutliveTheirTrace) {
  const auto traced = [](const char* label) {
    const autograd::Trace trace;
    ones({}).requires_grad_().set_label(label).backward();
    return trace.accumulations().back();
  };
  const Accumulation first = traced("the_first_of_two_weights");
  const Accumulation other = traced("the_other_of_two_weights");
  EXPECT_EQ(first.target, "the_first_of_two_weights.grad");
  EXPECT_EQ(other.target, "the_other_of_two_weights.grad");
}

/// `w` gets gradients from the default stream and from `side`.
Tensor two_stream_loss(const Tensor& w, Stream side) {
  const Tensor near = w * 2;
  return (near + fork_join(side, [&] { return w * 3; })).sum();
}

TEST_F(Tracing, NamesStreamsAndWaits) {
  const sim::Machine machine;
  const Stream side(sim_device());
  const Tensor loss =
      two_stream_loss(ones({4}, sim_device()).requires_grad_().set_label("w"), side);
  autograd::Trace trace;
  EXPECT_ERROR(autograd::Trace(), "another trace");
  loss.backward();
  trace.stop();
  (ones({1}).requires_grad_() * 2).backward();

  const std::vector<Accumulation> all = trace.accumulations();
  ASSERT_THAT(all, SizeIs(7));  // One for each of 5 edges, the seed, and grad().
  const Accumulation& sum = all[5];
  EXPECT_EQ(sum.target, "input 0 of AccumulateGrad for w");
  EXPECT_EQ(sum.action, Action::AddedInPlace);
  EXPECT_EQ(sum.stream, default_stream(sim_device()));
  EXPECT_THAT(sum.waits, ElementsAre(side));
  EXPECT_THAT(all[6].waits, IsEmpty());
  EXPECT_THAT(text_of(trace),
              ::testing::ContainsRegex("\nw.grad +adopted +sim:0 default stream +-"));
}

constexpr const char* kAwkwardName = "a\"\\n\n\x01</b>&lt;é\xFF";

TEST_F(Tracing, JsonHasALaneForEachStreamAndAnArrowForEachWait) {
  const sim::Machine machine;
  const Tensor w = ones({4}, sim_device()).requires_grad_().set_label(kAwkwardName);
  const Tensor loss = two_stream_loss(w, Stream(sim_device()));
  const autograd::Trace trace;
  loss.backward();
  std::stringstream text;
  trace.write_json(text);

  std::map<int, std::string> lanes;
  std::map<int, std::string> arrows;
  Log sums;
  const nlohmann::json parsed = nlohmann::json::parse(text);
  for (const auto& event : parsed["traceEvents"]) {
    const std::string phase = event["ph"];
    if (phase == "M") lanes[event["tid"]] = event["args"]["name"];
    if (phase == "s" || phase == "f") arrows[event["id"]] += lanes.at(event["tid"]) + ";";
    if (phase == "X" && event["cat"] == "accumulation") sums.push_back(event["name"]);
  }
  EXPECT_THAT(lanes, SizeIs(2));
  EXPECT_THAT(arrows, ElementsAre(::testing::Pair(1, "sim:0 default stream;sim:0 stream 1;"),
                                  ::testing::Pair(2, "sim:0 stream 1;sim:0 default stream;")));
  EXPECT_EQ(sums.back(), "a\"\\n\n\x01</b>&lt;é\uFFFD.grad");
}

TEST_F(Tracing, DotHasEveryNodeAndEdgeAndKeepsNamesAsText) {
  const Tensor w = ones({2}).requires_grad_().set_label(kAwkwardName);
  std::ostringstream text;
  autograd::write_dot(text, {(w * w).sum()});
  EXPECT_EQ(text.str(), R"dot(digraph backward {
  node [shape=box];
  n0 [label="SumBackward0"];
  n0 -> n1;
  n1 [label="MulBackward0"];
  n1 -> n2;
  n1 -> n2;
  n2 [label="AccumulateGrad\n\"a\"\\n  </b>&amp;lt;é�\" (float32 [2])", style=rounded];
}
)dot");
  EXPECT_ERROR(autograd::write_dot(text, {ones({1})}), "write_dot", "root 0");
}

}  // namespace
