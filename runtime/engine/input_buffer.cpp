#include <accrue/graph.h>
#include <accrue/ops.h>

#include "runtime/engine/switches.h"
#include "runtime/graph/hooks.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {

using namespace detail;

/// Where the slots of a buffer stand, once a gradient on a device has arrived.
struct detail::SlotStreams : Pooled {
  struct Slot {
    Stream adder;  ///< Does every addition. The first gradient fixes it.
    Stream ready;  ///< Holds the work that makes the slot's value.
    Event event;   ///< After that work, if any other stream may need it.
  };

  explicit SlotStreams(std::size_t size) : slots(size) {}

  SmallVector<Slot, 2> slots;
};

namespace {

/// Whether `total + other` can be written over `total` without anyone noticing.
bool can_hold_sum(const Tensor& total, const Tensor& other) {
  const TensorImpl& self = impl(total);
  return !grad_mode && self.dense && self.dtype == impl(other).dtype &&
         self.device == impl(other).device && IntArrayRef(self.sizes) == impl(other).sizes &&
         sharing(total) == Sharing::None;
}

void sum_into(Tensor& slot, Tensor& grad) {
  if (can_hold_sum(slot, grad)) {
    slot.add_(grad);
  } else if (slot.is_sparse() && can_hold_sum(grad, slot)) {
    slot = std::move(grad.add_(slot));
  } else {
    slot = slot + grad;
  }
}

void warn_of_mismatch(const Node* node, Stream producer, Stream consumer) {
  if (!node || !state(*node).is_accumulator || !switches.warn_on_stream_mismatch) return;
  const Tensor& leaf = static_cast<const autograd::AccumulateGrad*>(node)->variable;
  ACCRUE_WARN_ONCE("backward: a gradient of ", Describe{leaf}, " was made on ", producer,
                   ", but its accumulator runs on ", consumer,
                   ", where the leaf was first used by a graph that is still alive. The result is "
                   "right, but costs a wait. Free old graphs, or call "
                   "autograd::set_warn_on_accumulate_grad_stream_mismatch(false).");
}

Stream or_current(const std::optional<Stream>& stream, Device device) {
  return stream && !stream->device().is_cpu() ? *stream : current_stream(device);
}

/// A stream can wait only for its own kind of device; between kinds, the host steps in.
void wait_for(Stream waiter, const Event& event, Stream recorded_on) {
  if (waiter.device().type() == recorded_on.device().type()) return waiter.wait_event(event);
  event.synchronize();
}

}  // namespace

namespace autograd {

void InputBuffer::DeleteStreams::operator()(SlotStreams* streams) const noexcept { delete streams; }

InputBuffer::InputBuffer(variable_list&& grads) : buffer(grads.size()) {
  for (std::size_t i = 0; i < grads.size(); ++i) add(i, std::move(grads[i]));
}

void InputBuffer::add(std::size_t pos, Tensor&& grad, const std::optional<Stream>& producer,
                      const std::optional<Stream>& consumer, Node* node) {
  ACCRUE_CHECK(pos < buffer.size(), "InputBuffer::add: slot ", pos,
               " is out of range for a buffer of ", buffer.size(), ".");
  if (!grad.defined()) return;
  Tensor owned = std::move(grad);
  if (!detail::impl(owned).device.is_cpu()) {
    add_on_device(pos, std::move(owned), producer, consumer, node);
  } else if (buffer[pos].defined()) {
    sum_into(buffer[pos], owned);
  } else {
    buffer[pos] = std::move(owned);
  }
}

void InputBuffer::add_on_device(std::size_t pos, Tensor&& grad,
                                const std::optional<Stream>& producer,
                                const std::optional<Stream>& consumer, Node* node) {
  const Device device = grad.device();
  const Stream from = or_current(producer, device);
  const Stream to = or_current(consumer, device);
  if (from != to) warn_of_mismatch(node, from, to);
  if (!streams_) streams_.reset(new SlotStreams(buffer.size()));
  SlotStreams::Slot& slot = streams_->slots[pos];
  Tensor& total = buffer[pos];

  if (!total.defined()) {
    // Nothing waits yet, so that a second producer on the consumer's stream can overlap this one.
    slot.adder = to.device() == device     ? to
                 : from.device() == device ? from
                                           : current_stream(device);
    slot.ready = from;
    if (slot.adder == to && to != from) keep_on(grad, to);
    if (from != to || from != slot.adder) slot.event.record(from);
    total = std::move(grad);
    return;
  }

  ACCRUE_CHECK(total.device() == device, "InputBuffer::add: slot ", pos, " holds a gradient on ",
               total.device(), ", and was given one on ", device, ".");
  if (slot.adder.device().is_cpu()) slot.adder = slot.ready = current_stream(device);
  if (from != slot.adder) {
    Event made;
    made.record(from);
    wait_for(slot.adder, made, from);
    keep_on(grad, slot.adder);
  }
  if (slot.ready != slot.adder) {
    wait_for(slot.adder, slot.event, slot.ready);
    keep_on(total, slot.adder);
  }
  {
    const StreamGuard guard(slot.adder);
    sum_into(total, grad);
  }
  slot.ready = slot.adder;
  slot.event = {};
  if (to != slot.adder) slot.event.record(slot.adder);
}

void InputBuffer::wait(const std::optional<Stream>& consumer) {
  for (std::size_t i = 0; streams_ && i < buffer.size(); ++i) {
    SlotStreams::Slot& slot = streams_->slots[i];
    if (!buffer[i].defined() || slot.ready.device().is_cpu()) continue;
    const Stream to = or_current(consumer, buffer[i].device());
    if (to == slot.ready) continue;
    // Only a consumer that `add` was not told of can find no event.
    if (!slot.event.is_recorded()) slot.event.record(slot.ready);
    wait_for(to, slot.event, slot.ready);
    if (to != slot.adder) keep_on(buffer[i], to);
  }
}

variable_list InputBuffer::variables(InputBuffer&& source) {
  return {std::make_move_iterator(source.buffer.begin()),
          std::make_move_iterator(source.buffer.end())};
}

}  // namespace autograd
}  // namespace accrue
