// The waits that PyTorch's InputBuffer leaves to its caller, which differ between releases.
#pragma once

#include <accrue/compat/add.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/autograd/input_buffer.h>
#include <optional>

namespace accrue::compat::detail {

template <class Optional>
struct OptionalLike;
template <template <class> class Optional, class T>
struct OptionalLike<Optional<T>> {
  using Stream = Optional<c10::Stream>;
};
using OptionalStream = OptionalLike<decltype(at::TensorOptions().device_opt())>::Stream;

template <class Buffer, class = void>
inline constexpr bool leaves_events = false;
template <class Buffer>
inline constexpr bool leaves_events<Buffer, decltype(void(std::declval<Buffer&>().ready_events))> =
    true;

template <class Buffer, class = void>
inline constexpr bool may_override_consumer = false;
template <class Buffer>
inline constexpr bool may_override_consumer<
    Buffer, decltype(void(std::declval<Buffer&>().opt_overridden_consumer_stream))> = true;

class TorchStreams {
 public:
  template <class Buffer, class Producer, class Consumer, class Add>
  static void around_add(Buffer& buffer, [[maybe_unused]] std::size_t pos, const at::Tensor& grad,
                         Producer& producer, Consumer& consumer, const Add& add) {
    OptionalStream from = given(producer);
    OptionalStream to = given(consumer);
    if constexpr (leaves_events<Buffer>) {
      complete(buffer);
    } else if (has_streams(grad)) {
      // Up to 2.7, a stream that is missing or on another device is taken to be the default one.
      // From 2.8, a missing one is the current one, and every producer is waited for.
      const c10::Stream here = current_stream(grad.device());
      if (from && from->device() != grad.device()) wait_stream(here, *from);
      if (!from || from->device() != grad.device()) from = here;
      if (!to || to->device() != grad.device()) to = here;
      // What the slot holds may have come from the list constructor, and so from this stream.
      if (*to != here && pos < buffer.buffer.size() && has_streams(buffer.buffer[pos])) {
        if (*from != here) wait_stream(*to, here);
        keep(buffer.buffer[pos], *to);
      }
    }
    add(from, to);
  }

  template <class Buffer, class Consumer>
  static void wait(Buffer& buffer, Consumer& consumer) {
    const OptionalStream wanted = consumer_of(buffer, consumer);
    if constexpr (leaves_events<Buffer>) complete(buffer);
    for (std::size_t i = 0; i < buffer.buffer.size(); ++i) {
      const at::Tensor& sum = buffer.buffer[i];
      if (!has_streams(sum)) continue;
      const c10::Stream here = current_stream(sum.device());
      const c10::Stream to = or_else(wanted, here);
      if constexpr (leaves_events<Buffer>) {
        const c10::Stream ready = buffer.ready_streams[i].value_or(here);
        if (to == ready) continue;
        // Once sums were formed, the event may be older than they are.
        const bool is_current = buffer.ready_events[i] && buffer.opt_accum_streams[i] != ready;
        is_current ? buffer.ready_events[i]->block(to) : wait_stream(to, ready);
        if (buffer.opt_accum_streams[i] != to) keep(sum, to);
      } else if (to != here) {
        // The buffer does not say whether the sum was formed on the consumer's stream or this one.
        wait_stream(to, here);
        keep(sum, to);
      }
    }
  }

  /// `add` writes over a sum once its last other handle is gone, which can be before the kernels
  /// that read it have run. So only the stream that adds may share the slot's memory.
  template <class Buffer, class Consumer, class Reader>
  static at::Tensor peek(Buffer& buffer, std::size_t pos, Consumer& consumer, Reader& reader) {
    const at::Tensor& sum = buffer.buffer[pos];
    if (!has_streams(sum)) return sum;
    const c10::Stream here = current_stream(sum.device());
    const c10::Stream to = or_else(consumer_of(buffer, consumer), here);
    const c10::Stream user = or_else(given(reader), to);
    if constexpr (leaves_events<Buffer>) {
      const c10::Stream adder = hand_to_adder(buffer, pos, here);
      return user == adder ? sum : copy_for(user, sum, adder);
    } else if (to == here || to.device() != sum.device()) {
      return user == here ? sum : copy_for(user, sum, here);
    } else {
      // Either stream may be the one that adds.
      wait_stream(to, here);
      keep(sum, to);
      at::Tensor copy = copy_for(user, sum, to);
      if (user != here) wait_stream(here, to);
      return copy;
    }
  }

 private:
  template <class Buffer, class Consumer>
  static OptionalStream consumer_of([[maybe_unused]] const Buffer& buffer, Consumer& consumer) {
    if constexpr (may_override_consumer<Buffer>) {
      if (buffer.opt_overridden_consumer_stream) return buffer.opt_overridden_consumer_stream;
    }
    return given(consumer);
  }

  static c10::Stream or_else(const OptionalStream& stream, c10::Stream otherwise) {
    return stream && !stream->device().is_cpu() ? *stream : otherwise;
  }

  /// Returns the stream that adds to the slot, having made it wait for the slot's first gradient.
  /// The slot then counts as ready on that stream, so `take` waits for what is queued there.
  template <class Buffer>
  static c10::Stream hand_to_adder(Buffer& buffer, std::size_t pos, c10::Stream here) {
    complete(buffer);
    const c10::Stream adder = buffer.opt_accum_streams[pos].value_or(here);
    const c10::Stream ready = buffer.ready_streams[pos].value_or(here);
    if (ready == adder) return adder;
    auto& event = buffer.ready_events[pos];
    event ? event->block(adder) : wait_stream(adder, ready);
    keep(buffer.buffer[pos], adder);
    buffer.ready_streams[pos] = adder;
    event.emplace(adder.device_type()).record(adder);
    return adder;
  }

  static at::Tensor copy_for(c10::Stream user, const at::Tensor& sum, c10::Stream copier) {
    const c10::StreamGuard guard(copier);
    at::Tensor copy = sum.clone();
    if (user != copier) {
      wait_stream(user, copier);
      keep(copy, user);
    }
    return copy;
  }

  static OptionalStream given(Omitted /*stream*/) { return {}; }
  template <class Stream>
  static OptionalStream given(const Stream& stream) {
    if constexpr (std::is_constructible_v<OptionalStream, const Stream&>) {
      return OptionalStream(stream);
    } else if constexpr (std::is_same_v<Stream, std::nullopt_t>) {
      return {};
    } else {
      return stream ? OptionalStream(*stream) : OptionalStream();  // The other kind of optional.
    }
  }

  static bool has_streams(const at::Tensor& tensor) {
    if (!tensor.defined()) return false;
    const c10::DeviceType type = tensor.device().type();
    return type == c10::DeviceType::CUDA || type == c10::DeviceType::XPU ||
           type == c10::DeviceType::MTIA || type == c10::DeviceType::HPU ||
           type == c10::DeviceType::PrivateUse1;
  }

  static c10::Stream current_stream(c10::Device device) {
    return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
  }

  static void wait_stream(c10::Stream waiter, c10::Stream other) {
    if (other.device().is_cpu()) return;
    c10::Event event(other.device_type());
    event.record(other);
    event.block(waiter);
  }

  static void keep(const at::Tensor& tensor, c10::Stream stream) {
    if (tensor.device() != stream.device()) return;
    if (tensor.is_sparse()) {
      keep(tensor._indices(), stream);
      keep(tensor._values(), stream);
    } else if (tensor.has_storage()) {
      c10::impl::VirtualGuardImpl(stream.device_type())
          .recordDataPtrOnStream(tensor.storage().data_ptr(), stream);
    }
  }

  /// From 2.8, a buffer made from a list of gradients lacks its notes on their streams, and `add`
  /// would index past their end. Those gradients count as made on the current streams.
  template <class Buffer>
  static void complete(Buffer& buffer) {
    const std::size_t size = buffer.buffer.size();
    if (buffer.ready_events.size() == size) return;
    buffer.opt_accum_streams.resize(size);
    buffer.ready_events.resize(size);
    buffer.ready_streams.resize(size);
    for (std::size_t i = 0; i < size; ++i) {
      if (!has_streams(buffer.buffer[i])) continue;
      const c10::Stream here = current_stream(buffer.buffer[i].device());
      buffer.opt_accum_streams[i] = buffer.ready_streams[i] = here;
      buffer.ready_events[i].emplace(here.device_type()).record(here);
    }
  }
};

template <>
struct StreamsOf<torch::autograd::InputBuffer> {
  using Type = TorchStreams;
};

}  // namespace accrue::compat::detail
