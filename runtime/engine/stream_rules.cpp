#include "runtime/engine/stream_rules.h"

#include "runtime/device/current.h"
#include "runtime/engine/stream_wait.h"
#include "runtime/engine/switches.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

/// A gradient is always ready on its device's current stream, and consumers wait as late as they
/// can.
struct Torch28Rules final : StreamRules {
  std::optional<Stream> made_on(const Node* /*producer*/, const Tensor& /*grad*/) const override {
    return std::nullopt;
  }
  void with_other_devices(FunctionRef<void()> work) const override { work(); }
  void await_inputs(autograd::InputBuffer& inputs, Stream stream) const override {
    inputs.wait(stream);
  }
  Stream hand_over(const Tensor& grad, Stream node_stream) const override {
    const Stream next = current_stream(grad.device());
    if (next == node_stream || next.device().is_cpu()) return next;
    wait_for(next, node_stream, Purpose::OtherDevice);
    keep_if_away(grad, next, Purpose::OtherDevice);
    return next;
  }
};

/// InputBuffer::add does all the waiting. The design relies on its worker threads having the
/// default streams of other devices current.
struct Torch27Rules final : StreamRules {
  std::optional<Stream> made_on(const Node* producer, const Tensor& grad) const override {
    return producer ? producer->stream() : current_stream(grad.device());
  }
  void with_other_devices(FunctionRef<void()> work) const override {
    CurrentStreams::defaults().apply(work);
  }
  void await_inputs(autograd::InputBuffer& /*inputs*/, Stream /*stream*/) const override {}
  Stream hand_over(const Tensor& /*grad*/, Stream node_stream) const override {
    return node_stream;
  }
};

constexpr Torch28Rules kTorch28Rules{};
constexpr Torch27Rules kTorch27Rules{};

}  // namespace

const StreamRules& StreamRules::current() {
  if (switches.old_stream_design) return kTorch27Rules;
  return kTorch28Rules;
}

}  // namespace accrue::detail
