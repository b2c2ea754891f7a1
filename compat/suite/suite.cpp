// The shim's tests, for any real PyTorch: `accrue compat matrix` builds and runs this file. It
// links nothing but libtorch, so that it needs no test library built with each release's string
// ABI.
#include <ATen/Functions.h>
#include <ATen/TensorOperators.h>
#include <accrue/compat/fake_accelerator.h>
#include <accrue/compat/torch.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <cstdio>

#include "reference_traces.h"

namespace {

namespace compat = accrue::compat;
using compat::detail::take_fake_calls;
using compat::fake::Accelerator;
using torch::autograd::InputBuffer;
using torch::autograd::variable_list;

int failures = 0;

#define EXPECT(condition) expect(condition, #condition, __LINE__)

void expect(bool holds, const std::string& what, int line) {
  if (holds) return;
  std::printf("  line %d: expected %s\n", line, what.c_str());
  ++failures;
}

void expect_clean(const Accelerator& accelerator, int line) {
  for (const std::string& race : accelerator.races()) expect(false, "no race, but " + race, line);
  for (const std::string& each : accelerator.early_frees())
    expect(false, "a keep, but " + each, line);
}

at::Tensor pair(float scale, c10::Device device = at::kCPU) {
  return (at::arange(1, 3, at::kFloat) * scale).to(device, at::kFloat, /*non_blocking=*/true);
}

bool is_pair(const at::Tensor& x, float scale) { return x.cpu().equal(pair(scale)); }

at::Tensor made_on(c10::Stream stream, float scale) {
  const c10::StreamGuard guard(stream);
  return pair(scale, stream.device());
}

constexpr bool kDefers = compat::detail::leaves_events<InputBuffer>;

void table_agrees_with_the_declarations() {
  constexpr auto kListed = compat::detail::traits_of(compat::kTorchVersion);
  EXPECT(compat::add_arity<InputBuffer> == kListed.add_arity);
  EXPECT(kDefers == kListed.defers_first_wait);
  EXPECT(!compat::detail::takes_three<InputBuffer>);
  using Shared = std::shared_ptr<torch::autograd::Node>;
  EXPECT((std::is_same_v<compat::NodePtr, Shared>) != kListed.has_intrusive_nodes);
  EXPECT(compat::parse_version(TORCH_VERSION) == compat::kTorchVersion);
  EXPECT((ACCRUE_TORCH_AT_LEAST(2, 10, 0)) == (compat::add_arity<InputBuffer> == 5));
}

void sums_with_any_way_of_naming_no_stream() {
  const at::NoGradGuard no_grad;
  InputBuffer buffer(2);
  at::Tensor first = pair(1);
  const void* memory = first.data_ptr();
  compat::add(buffer, 0, std::move(first));
  compat::add(buffer, 0, at::Tensor());
  compat::add(buffer, 0, pair(10), {}, {});
  compat::add(buffer, 0, pair(100), std::nullopt, compat::OptionalStream(), nullptr);
  compat::add(buffer, 0, pair(1000), std::optional<c10::Stream>());
  const variable_list sums = compat::take(std::move(buffer));
  EXPECT(sums.size() == 2 && is_pair(sums[0], 1111) && !sums[1].defined());
  EXPECT(sums[0].data_ptr() == memory);
}

struct Triple : torch::autograd::Node {
  variable_list apply(variable_list&& grads) override { return {grads[0] * 3}; }
};

void own_node_works_behind_either_pointer() {
  const at::Tensor x = pair(1).requires_grad_();
  at::Tensor y = x.detach() * 3;
  const auto made = compat::make_node<Triple>();
  made->set_next_edges(torch::autograd::collect_next_edges(x));
  torch::autograd::set_history(y, made);

  const compat::NodePtr node = y.grad_fn();
  InputBuffer buffer(1);
  compat::add(buffer, 0, pair(1), {}, {}, node.get());
  compat::add(buffer, 0, pair(10), {}, {}, node.get());
  y.backward(compat::take(std::move(buffer))[0]);
  EXPECT(is_pair(x.grad(), 33));
}

void fake_reports_a_missing_wait_and_a_missing_keep() {
  Accelerator accelerator;
  const c10::Stream side = accelerator.new_stream(1);
  {
    const at::Tensor x = at::ones({4}, accelerator.device(1));
    accelerator.synchronize();
    x.slice(0, 0, 2).add_(1);
    const c10::StreamGuard guard(side);
    x.slice(0, 2, 4).mul_(5);
    EXPECT(accelerator.races().empty());
    const at::Tensor total = x.sum();
    EXPECT(accelerator.races().size() == 1);
    EXPECT(accelerator.early_frees().empty());
  }
  EXPECT(accelerator.early_frees().size() == 1);
}

void fake_gives_the_numbers_of_the_cpu() {
  Accelerator accelerator;
  const auto on = [&](const at::Tensor& x) { return x.to(accelerator.device(1)); };

  // The columns' means are 1 and 2, and the momentum is a half.
  const at::Tensor mean = on(at::zeros({2})), variance = on(at::ones({2}));
  at::batch_norm(on(at::stack({pair(0), pair(2)})), {}, {}, mean, variance, true, 0.5, 1e-5, false);
  EXPECT(is_pair(mean, 0.5));

  const at::Tensor x = on(at::zeros({4}));
  x.unfold(0, 1, 2).add_(1);
  EXPECT(x.cpu().equal(at::tensor({1.F, 0.F, 1.F, 0.F})));

  const at::Tensor kernel = on(pair(1).view({1, 1, 2})).requires_grad_();
  const at::Tensor y = at::conv1d(x.view({1, 1, 4}), kernel);
  y.sum().backward();
  EXPECT(y.flatten().cpu().equal(at::tensor({1.F, 2.F, 1.F})));
  EXPECT(kernel.grad().flatten().cpu().equal(at::tensor({2.F, 1.F})));
  expect_clean(accelerator, __LINE__);
}

at::Tensor doubled(const at::Tensor& x) { return x * 2; }

TORCH_LIBRARY(suite, library) {
  library.def("doubled(Tensor x) -> Tensor");
  library.impl("doubled", c10::DispatchKey::PrivateUse1, &doubled);
}

void operator_keeps_its_own_kernel_for_the_fake() {
  Accelerator accelerator;
  // Up to 2.9, PrivateUse1 has no fallback for an operator that lacks a derivative.
  const at::AutoDispatchBelowAutograd no_autograd;
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("suite::doubled", "");
  EXPECT(is_pair(op.typed<decltype(doubled)>().call(pair(1, accelerator.device())), 2));
}

void only_a_blocking_upload_makes_the_host_wait() {
  for (const bool non_blocking : {false, true}) {
    Accelerator accelerator;
    c10::OptionalStreamGuard guard(accelerator.new_stream());
    const at::Tensor x = pair(1).to(accelerator.device(), at::kFloat, non_blocking);
    guard.reset();
    x.add_(1);
    EXPECT(accelerator.races().size() == (non_blocking ? 1 : 0));
  }
}

void columns_of_a_matrix_do_not_race() {
  Accelerator accelerator;
  const at::Tensor x = at::zeros({4, 4}).to(accelerator.device());
  x.select(1, 0).add_(1);
  const c10::StreamGuard guard(accelerator.new_stream());
  x.select(1, 1).add_(1);
  EXPECT(accelerator.races().empty());
  x.select(0, 3).add_(1);
  EXPECT(accelerator.races().size() == 1);
}

/// The call as it is, with none of the shim's care for streams.
void bare_add(InputBuffer& buffer, at::Tensor grad, c10::Stream from, c10::Stream to) {
  compat::detail::add_in_form<compat::add_arity<InputBuffer>>(buffer, 0, std::move(grad), from, to,
                                                              nullptr);
}

void release_makes_the_reference_traces() {
  for (const reference::Arrangement& each : reference::kArrangements) {
    Accelerator accelerator;
    reference::Recorder<c10::Stream> trace(each, [&](int i) { return accelerator.new_stream(i); });
    const at::Tensor grad = pair(1, accelerator.device(each.gradient_device));
    InputBuffer buffer(1);
    take_fake_calls();
    for (const c10::Stream producer : {trace.first, trace.second}) {
      bare_add(buffer, grad, producer, trace.consumer);
      trace.next_call();
      for (const auto& call : take_fake_calls()) trace.note(call);
    }
    const std::string wanted = kDefers ? each.from_2_8 : each.up_to_2_7;
    expect(trace.text == wanted, wanted + " for " + each.name + ", but got " + trace.text,
           __LINE__);
  }
}

void picking_only_the_count_races_from_2_8_on() {
  Accelerator accelerator;
  const c10::Stream producer = accelerator.new_stream(1), consumer = accelerator.new_stream(1);
  InputBuffer buffer(1);
  bare_add(buffer, made_on(producer, 1), producer, consumer);
  const c10::StreamGuard guard(consumer);
  EXPECT(is_pair(buffer.buffer[0], 1));
  EXPECT(accelerator.races().size() == (kDefers ? 1 : 0));
}

// The gradients are on device 1. Device -1 stands for a stream that is left out.
void check_take(int gradients, int producer_device, int consumer_device, bool from_list) {
  Accelerator accelerator;
  const at::NoGradGuard no_grad;
  const c10::StreamGuard current(accelerator.new_stream(1));
  const c10::DeviceGuard first_device(accelerator.device(0));
  const auto stream_on = [&](int device) {
    return device < 0 ? compat::OptionalStream()
                      : compat::OptionalStream(accelerator.new_stream(device));
  };
  const compat::OptionalStream consumer = stream_on(consumer_device);
  InputBuffer buffer =
      from_list ? InputBuffer(variable_list{pair(0, accelerator.device(1))}) : InputBuffer(1);
  for (int i = 0; i < gradients; ++i) {
    const compat::OptionalStream producer = stream_on(producer_device);
    const c10::Stream maker = producer_device < 0    ? accelerator.current_stream(1)
                              : producer_device == 1 ? *producer
                                                     : accelerator.new_stream(1);
    at::Tensor grad = made_on(maker, 1);
    if (producer_device == 0) {
      accelerator.wait_stream(*producer, maker);
      grad.record_stream(accelerator.current_stream(1));
    }
    compat::add(buffer, 0, std::move(grad), producer, consumer);
  }
  {
    const c10::Stream taker = consumer ? *consumer : accelerator.new_stream(1);
    const at::Tensor sum = compat::take(std::move(buffer), taker)[0];
    // A consumer on another device has to order its own use of this one.
    const c10::Stream reader = consumer_device == 0 ? accelerator.new_stream(1) : taker;
    if (reader != taker) {
      accelerator.wait_stream(reader, taker);
      sum.record_stream(reader);
    }
    const c10::StreamGuard guard(reader);
    const at::Tensor copy = sum.clone();
    accelerator.wait_stream(accelerator.current_stream(1), reader);
    EXPECT(is_pair(copy, static_cast<float>(gradients)));
  }
  expect_clean(accelerator, __LINE__);
}

void take_is_safe_wherever_the_streams_are() {
  for (int gradients = 1; gradients <= 3; ++gradients) {
    for (int producer = -1; producer <= 1; ++producer) {
      for (int consumer = -1; consumer <= 1; ++consumer) {
        for (const bool from_list : {false, true}) {
          const int before = failures;
          check_take(gradients, producer, consumer, from_list);
          if (failures == before) continue;
          std::printf("  with %d gradients from device %d for device %d%s\n", gradients, producer,
                      consumer, from_list ? ", after a list" : "");
        }
      }
    }
  }
}

void peek_leaves_the_sum_in_the_buffer() {
  const at::NoGradGuard no_grad;
  InputBuffer buffer(2);
  compat::add(buffer, 0, pair(1));
  const at::Tensor early = compat::peek(buffer, 0);
  EXPECT(early.data_ptr() == buffer.buffer[0].data_ptr());
  EXPECT(!compat::peek(buffer, 1).defined());
  compat::add(buffer, 0, pair(10));
  EXPECT(is_pair(early, 1));
  std::string message;
  try {
    compat::peek(buffer, 2);
  } catch (const std::out_of_range& error) {
    message = error.what();
  }
  EXPECT(message == "accrue::compat::peek: slot 2 is out of range for a buffer of 2.");
  EXPECT(is_pair(compat::take(std::move(buffer))[0], 11));
}

void peek_on_one_stream_asks_nothing_of_the_device() {
  Accelerator accelerator;
  InputBuffer buffer(1);
  compat::add(buffer, 0, pair(1, accelerator.device(1)));
  take_fake_calls();
  const at::Tensor seen = compat::peek(buffer, 0);
  EXPECT(take_fake_calls().empty());
  EXPECT(is_pair(seen, 1));
}

/// Leaves a kernel that reads `x` running on `stream`, and drops the handle.
at::Tensor read_on(c10::Stream stream, at::Tensor&& x) {
  const c10::StreamGuard guard(stream);
  return std::exchange(x, {}) * 1;
}

void waiting_alone_races_with_the_next_add() {
  Accelerator accelerator;
  const at::NoGradGuard no_grad;
  const c10::Stream consumer = accelerator.new_stream(1), reader = accelerator.new_stream(1);
  InputBuffer buffer(1);
  compat::add(buffer, 0, made_on(consumer, 1), consumer, consumer);
  accelerator.wait_stream(reader, consumer);
  read_on(reader, buffer[0]);
  EXPECT(accelerator.races().empty());
  compat::add(buffer, 0, made_on(consumer, 1), consumer, consumer);
  EXPECT(accelerator.races().size() == 1);
}

enum class Reader { kConsumer, kCurrent, kProducer, kOther, kOtherAsConsumer };

// The gradients are on device 1. Device -1 stands for a consumer that is left out.
void check_peek(int gradients, int consumer_device, Reader who, bool from_list) {
  Accelerator accelerator;
  const at::NoGradGuard no_grad;
  const c10::Stream here = accelerator.new_stream(1), producer = accelerator.new_stream(1);
  const c10::StreamGuard current(here);
  compat::OptionalStream consumer;
  if (consumer_device >= 0) consumer = accelerator.new_stream(consumer_device);
  const c10::Stream reader = who == Reader::kConsumer   ? consumer.value_or(here)
                             : who == Reader::kCurrent  ? here
                             : who == Reader::kProducer ? producer
                                                        : accelerator.new_stream(1);
  InputBuffer buffer =
      from_list ? InputBuffer(variable_list{pair(0, accelerator.device(1))}) : InputBuffer(1);
  variable_list reads;
  for (int i = from_list ? 0 : 1; i <= gradients; ++i) {
    if (i > 0) compat::add(buffer, 0, made_on(producer, 1), producer, consumer);
    reads.push_back(read_on(reader, who == Reader::kConsumer ? compat::peek(buffer, 0, consumer)
                                    : who == Reader::kOtherAsConsumer
                                        ? compat::peek(buffer, 0, reader)
                                        : compat::peek(buffer, 0, consumer, reader)));
  }
  // The sum's last owner may write to it.
  const c10::Stream taker = consumer_device == 1 ? *consumer : accelerator.new_stream(1);
  at::Tensor sum = compat::take(std::move(buffer), taker)[0];
  {
    const c10::StreamGuard guard(taker);
    reads.push_back(sum.mul_(10) * 1);
  }
  sum.reset();

  accelerator.synchronize();
  EXPECT(is_pair(reads.back(), 10.0F * static_cast<float>(gradients)));
  for (std::size_t i = 0; i + 1 < reads.size(); ++i) {
    EXPECT(is_pair(reads[i], static_cast<float>(from_list ? i : i + 1)));
  }
  expect_clean(accelerator, __LINE__);
}

void peek_is_safe_wherever_the_reader_is() {
  for (int gradients = 1; gradients <= 3; ++gradients) {
    for (int consumer = -1; consumer <= 1; ++consumer) {
      for (const Reader who : {Reader::kConsumer, Reader::kCurrent, Reader::kProducer,
                               Reader::kOther, Reader::kOtherAsConsumer}) {
        if (who == Reader::kConsumer && consumer == 0) continue;  // It cannot read device 1.
        if (who == Reader::kOtherAsConsumer && consumer >= 0) continue;
        for (const bool from_list : {false, true}) {
          const int before = failures;
          check_peek(gradients, consumer, who, from_list);
          if (failures == before) continue;
          std::printf("  with %d gradients for device %d and reader %d%s\n", gradients, consumer,
                      static_cast<int>(who), from_list ? ", after a list" : "");
        }
      }
    }
  }
}

void real_engine_sums_over_streams_without_a_race() {
  Accelerator accelerator;
  const c10::Stream main = accelerator.current_stream(1), side = accelerator.new_stream(1);
  const at::Tensor x = pair(1, accelerator.device(1)).requires_grad_();
  const at::Tensor h = x * x;
  accelerator.wait_stream(side, main);
  c10::OptionalStreamGuard guard(side);
  const at::Tensor far = h * 3;
  guard.reset();
  accelerator.wait_stream(main, side);
  (far + h).sum().backward();
  EXPECT(is_pair(x.grad(), 8));
  EXPECT(accelerator.races().empty());
}

/// Older releases have stream code for CUDA alone.
bool runs_stream_code_for_the_fake() {
  Accelerator accelerator;
  InputBuffer buffer(1);
  at::Tensor grad = pair(1, accelerator.device());
  take_fake_calls();
  bare_add(buffer, std::move(grad), accelerator.new_stream(), accelerator.new_stream());
  return !take_fake_calls().empty();
}

void run(const char* name, void (*test)(), bool possible = true) {
  if (!possible) {
    std::printf("skipped %s: this release has no stream code for a fake device\n", name);
    return;
  }
  const int before = failures;
  try {
    test();
  } catch (const std::exception& error) {
    expect(false, std::string("no exception, but got ") + error.what(), __LINE__);
  }
  std::printf("%s %s\n", failures == before ? "passed " : "FAILED ", name);
}

#define RUN(test, possible) run(#test, test, possible)

}  // namespace

int main() {
  std::printf("PyTorch %s\n", TORCH_VERSION);
  const bool streams = runs_stream_code_for_the_fake();
  EXPECT(streams || !(ACCRUE_TORCH_AT_LEAST(2, 7, 0)));
  RUN(table_agrees_with_the_declarations, true);
  RUN(sums_with_any_way_of_naming_no_stream, true);
  RUN(own_node_works_behind_either_pointer, true);
  RUN(fake_reports_a_missing_wait_and_a_missing_keep, true);
  RUN(fake_gives_the_numbers_of_the_cpu, true);
  RUN(operator_keeps_its_own_kernel_for_the_fake, true);
  RUN(only_a_blocking_upload_makes_the_host_wait, true);
  RUN(columns_of_a_matrix_do_not_race, true);
  RUN(release_makes_the_reference_traces, streams);
  RUN(picking_only_the_count_races_from_2_8_on, streams);
  RUN(take_is_safe_wherever_the_streams_are, streams);
  RUN(peek_leaves_the_sum_in_the_buffer, true);
  RUN(peek_on_one_stream_asks_nothing_of_the_device, true);
  RUN(waiting_alone_races_with_the_next_add, streams);
  RUN(peek_is_safe_wherever_the_reader_is, streams);
  RUN(real_engine_sums_over_streams_without_a_race, streams);
  return failures == 0 ? 0 : 1;
}
