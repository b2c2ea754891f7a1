// InputBuffer: sums the gradients that reach one node from several uses of a forward result.
//
// The first gradient moves into its slot. `sum_into` adds each later one, in place if nobody could
// notice and otherwise into new memory. On the CPU that is all.
//
// On a device, gradients may come from different streams. The first gradient fixes the slot's
// `adder`, the stream that does every addition, which is the consumer if that is on the gradient's
// device. No stream waits at that point, so a second producer can overlap with the first. In each
// later `add`, the adder waits for any operand from another stream, and is recorded on its memory
// so that the allocator does not reuse it too early. Finally, `wait` makes the consumer wait for
// the sum.
//
// Those are the events and waits of PyTorch 2.8 and later. `wait_at_once` has those of 2.7, for
// StreamDesign::Torch27.
#include <accrue/graph.h>
#include <accrue/ops.h>

#include "runtime/accumulate/add.h"
#include "runtime/accumulate/outcome.h"
#include "runtime/engine/stream_wait.h"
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

/// Why `total + other` cannot be written over `total`. Null if nobody would notice.
const char* why_not_in_place(const Tensor& total, const Tensor& other) {
  const TensorImpl& self = impl(total);
  if (grad_mode) return kRecording;
  const TensorImpl& term = impl(other);
  if (!self.dense && !(self.sparse && term.sparse)) {
    return "the slot's gradient is sparse, broadcast or has gaps";
  }
  if ((self.dtype != term.dtype && !holds(self.dtype, term.dtype)) || self.device != term.device ||
      IntArrayRef(self.sizes) != term.sizes) {
    return "the two differ in type, shape or device";
  }
  return obstacle(sharing(total));
}

/// `total.add_(other)`, without the checks that `why_not_in_place` has already made.
void add_in_place(const Tensor& total, const Tensor& other) {
  const TensorImpl& self = impl(total);
  const TensorImpl& term = impl(other);
  if (term.sparse || !term.storage->owned() || !isFloatingType(term.dtype)) [[unlikely]] {
    total.add_(other);
    return;
  }
  add_directly("add_", self, term);
  self.storage->bump_version();
}

Outcome sum_into(Tensor& slot, Tensor& grad) {
  const char* reason = why_not_in_place(slot, grad);
  if (!reason) {
    add_in_place(slot, grad);
    return {Action::AddedInPlace, "nothing else can see the slot's memory"};
  }
  if (slot.is_sparse() && !grad.is_sparse() && !why_not_in_place(grad, slot)) {
    slot = std::move(grad.add_(slot));
    return {Action::AddedInPlace, "the sparse gradient went into the new, dense one"};
  }
  slot = slot + grad;
  return {Action::AddedToCopy, reason};
}

constexpr Outcome kFirst = {Action::Adopted, "the slot was empty"};

[[gnu::noinline]] void note_in_trace(Outcome outcome, std::size_t pos, const Node* node,
                                     Stream stream) {
  const std::string_view label =
      node && state(*node).is_accumulator
          ? static_cast<const autograd::AccumulateGrad*>(node)->variable.label()
          : "";
  trace::note_sum(concat({"input ", pos, " of ", node ? name_of(*node) : "a buffer",
                          label.empty() ? "" : " for ", label}),
                  false, outcome.action, outcome.reason, stream);
}

void report_sum(Outcome outcome, std::size_t pos, const Node* node, Stream stream) {
  if (trace::is_on()) [[unlikely]]
    note_in_trace(outcome, pos, node, stream);
}

void warn_of_mismatch(const Node* node, Stream producer, Stream consumer) {
  if (!node || !state(*node).is_accumulator || !switches.warn_on_stream_mismatch) return;
  // A gradient that comes back from another device always changes streams.
  if (producer.device() != consumer.device()) return;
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

/// StreamDesign::Torch27: every call picks its stream afresh, and waits at once. Returns that
/// stream.
Stream wait_at_once(const Tensor& grad, const std::optional<Stream>& producer,
                    const std::optional<Stream>& consumer) {
  const Stream fallback = default_stream(grad.device());
  const bool at_producer = producer && producer->device() == grad.device();
  const bool at_consumer = consumer && consumer->device() == grad.device();
  const Stream adder = at_consumer ? *consumer : fallback;
  const Stream source = at_producer ? *producer : fallback;
  if (adder != source) {
    const ForPurpose scope(Purpose::NewGradient);
    adder.wait_stream(source);
    keep_on(grad, adder, Purpose::NewGradient);
  }
  return adder;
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
    report_sum(sum_into(buffer[pos], owned), pos, node, {});
  } else {
    buffer[pos] = std::move(owned);
    report_sum(kFirst, pos, node, {});
  }
}

void InputBuffer::add_on_device(std::size_t pos, Tensor&& grad,
                                const std::optional<Stream>& producer,
                                const std::optional<Stream>& consumer, Node* node) {
  const Device device = grad.device();
  const Stream from = or_current(producer, device);
  const Stream to = or_current(consumer, device);
  const bool old_design = switches.old_stream_design;
  if (from != to && !old_design) warn_of_mismatch(node, from, to);
  if (trace::is_on()) trace::forget_waits();
  if (!streams_) streams_.reset(new SlotStreams(buffer.size()));
  SlotStreams::Slot& slot = streams_->slots[pos];
  Tensor& total = buffer[pos];
  ACCRUE_CHECK(!total.defined() || total.device() == device, "InputBuffer::add: slot ", pos,
               " holds a gradient on ", total.device(), ", and was given one on ", device, ".");

  if (old_design) {
    slot.adder = slot.ready = wait_at_once(grad, producer, consumer);
    slot.event = {};
    const StreamGuard guard(slot.adder);
    const Outcome outcome = total.defined() ? sum_into(total, grad) : kFirst;
    if (!total.defined()) total = std::move(grad);
    return report_sum(outcome, pos, node, slot.adder);
  }

  if (!total.defined()) {
    // Nothing waits yet, so that a second producer on the consumer's stream can overlap this one.
    slot.adder = to.device() == device     ? to
                 : from.device() == device ? from
                                           : current_stream(device);
    slot.ready = from;
    if (slot.adder == to && to != from) keep_on(grad, to, Purpose::FirstGradient);
    slot.event = {};  // The slot may have been filled and emptied before.
    if (from != to || from != slot.adder) slot.event.record(from);
    total = std::move(grad);
    return report_sum(kFirst, pos, node, from);
  }

  if (slot.adder.device().is_cpu()) slot.adder = slot.ready = current_stream(device);
  if (from != slot.adder) {
    wait_for(slot.adder, from, Purpose::NewGradient);
    keep_on(grad, slot.adder, Purpose::NewGradient);
  }
  if (slot.ready != slot.adder) {
    wait_for(slot.adder, slot.event, slot.ready, Purpose::HeldGradient);
    keep_on(total, slot.adder, Purpose::HeldGradient);
  }
  {
    const StreamGuard guard(slot.adder);
    report_sum(sum_into(total, grad), pos, node, slot.adder);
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
    wait_for(to, slot.event, slot.ready, Purpose::Consumer);
    if (to != slot.adder) keep_on(buffer[i], to, Purpose::Consumer);
  }
}

variable_list InputBuffer::variables(InputBuffer&& source) {
  return {std::make_move_iterator(source.buffer.begin()),
          std::make_move_iterator(source.buffer.end())};
}

}  // namespace autograd
}  // namespace accrue
