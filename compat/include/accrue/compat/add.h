// One way to call every form of InputBuffer::add. The form is detected at compile time from the
// buffer's declaration. Needs C++17.
//
//   arity 3  add(pos, grad, producer)
//   arity 4  add(pos, grad, producer, consumer)         PyTorch up to 2.9
//   arity 5  add(pos, grad, producer, consumer, Node*)  PyTorch from 2.10
//
// The arity counts `pos`; without it, PyTorch's two forms take 3 and 4 arguments.
//
// This header includes nothing from PyTorch. For PyTorch's InputBuffer, include
// `<accrue/compat/torch.h>`, which also adds the stream waits that each release needs.
#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace accrue::compat {

namespace detail {

/// An argument that was left out or written as `{}`.
struct Omitted {};

// Stand-ins for arguments whose types this header cannot name. They are never evaluated.

/// Converts to classes only, so that it tells a tensor or a stream from a number.
struct AnyObject {
  template <class T, std::enable_if_t<std::is_class_v<T>, int> = 0>
  operator T() const;
};

/// Converts to pointers only, so that a fifth parameter that is a count or a flag does not match.
struct AnyPointer {
  template <class T, std::enable_if_t<std::is_pointer_v<T>, int> = 0>
  operator T() const;
};

template <class Buffer, class = void>
inline constexpr bool takes_three = false;
template <class Buffer, class = void>
inline constexpr bool takes_four = false;
template <class Buffer, class = void>
inline constexpr bool takes_five = false;

template <class Buffer>
inline constexpr bool takes_three<Buffer, decltype(void(std::declval<Buffer&>().add(
                                              std::size_t{}, AnyObject{}, {})))> = true;
template <class Buffer>
inline constexpr bool takes_four<Buffer, decltype(void(std::declval<Buffer&>().add(
                                             std::size_t{}, AnyObject{}, {}, {})))> = true;
template <class Buffer>
inline constexpr bool takes_five<Buffer, decltype(void(std::declval<Buffer&>().add(
                                             std::size_t{}, AnyObject{}, {}, {}, AnyPointer{})))> =
    true;

template <class Buffer>
constexpr int longest_form() {
  return takes_five<Buffer> ? 5 : takes_four<Buffer> ? 4 : takes_three<Buffer> ? 3 : 0;
}

template <class T>
inline constexpr bool is_omitted = std::is_same_v<std::decay_t<T>, Omitted>;

template <class Node>
Node node_or_null(Node node) {
  return node;
}
inline std::nullptr_t node_or_null(Omitted /*node*/) { return nullptr; }

/// `{}` has no type and cannot be forwarded, so each combination of omitted streams needs its own
/// call.
template <class Buffer, class Gradient, class Producer, class Consumer, class... Node>
void add_with_streams(Buffer& buffer, std::size_t pos, Gradient&& grad,
                      [[maybe_unused]] Producer& producer, [[maybe_unused]] Consumer& consumer,
                      Node... node) {
  if constexpr (is_omitted<Producer> && is_omitted<Consumer>) {
    buffer.add(pos, std::forward<Gradient>(grad), {}, {}, node...);
  } else if constexpr (is_omitted<Producer>) {
    buffer.add(pos, std::forward<Gradient>(grad), {}, consumer, node...);
  } else if constexpr (is_omitted<Consumer>) {
    buffer.add(pos, std::forward<Gradient>(grad), producer, {}, node...);
  } else {
    buffer.add(pos, std::forward<Gradient>(grad), producer, consumer, node...);
  }
}

template <int kArity, class Buffer, class Gradient, class Producer, class Consumer, class Node>
void add_in_form([[maybe_unused]] Buffer& buffer, [[maybe_unused]] std::size_t pos,
                 [[maybe_unused]] Gradient&& grad, [[maybe_unused]] Producer& producer,
                 [[maybe_unused]] Consumer& consumer, [[maybe_unused]] Node node) {
  if constexpr (kArity == 5) {
    add_with_streams(buffer, pos, std::forward<Gradient>(grad), producer, consumer,
                     node_or_null(node));
  } else if constexpr (kArity == 4) {
    add_with_streams(buffer, pos, std::forward<Gradient>(grad), producer, consumer);
  } else if constexpr (kArity == 3 && is_omitted<Producer>) {
    buffer.add(pos, std::forward<Gradient>(grad), {});
  } else if constexpr (kArity == 3) {
    buffer.add(pos, std::forward<Gradient>(grad), producer);
  }
}

template <class Buffer, class = void>
inline constexpr bool has_wait = false;
template <class Buffer>
inline constexpr bool has_wait<Buffer, decltype(void(std::declval<Buffer&>().wait({})))> = true;

template <class Buffer, class = void>
inline constexpr bool holds_torch_tensors = false;
template <class Buffer>
inline constexpr bool holds_torch_tensors<
    Buffer, decltype(void(std::declval<Buffer&>().buffer[0].unsafeGetTensorImpl()))> = true;

/// The stream handling around `add`, `take` and `peek` for any buffer but PyTorch's.
struct PlainStreams {
  template <class Buffer, class Gradient, class Producer, class Consumer, class Add>
  static void around_add(Buffer& /*buffer*/, std::size_t /*pos*/, const Gradient& /*grad*/,
                         Producer& producer, Consumer& consumer, const Add& add) {
    add(producer, consumer);
  }

  template <class Buffer, class Consumer>
  static void wait([[maybe_unused]] Buffer& buffer, [[maybe_unused]] Consumer& consumer) {
    static_assert(has_wait<Buffer> || !holds_torch_tensors<Buffer>,
                  "accrue::compat::take: include <accrue/compat/torch.h> for PyTorch's buffer.");
    if constexpr (has_wait<Buffer> && is_omitted<Consumer>) {
      buffer.wait({});
    } else if constexpr (has_wait<Buffer>) {
      buffer.wait(consumer);
    }
  }

  template <class Buffer, class Consumer, class Reader>
  static auto peek(Buffer& buffer, std::size_t pos, [[maybe_unused]] Consumer& consumer,
                   [[maybe_unused]] Reader& reader) {
    static_assert(has_wait<Buffer> || !holds_torch_tensors<Buffer>,
                  "accrue::compat::peek: include <accrue/compat/torch.h> for PyTorch's buffer.");
    auto& slot = buffer.buffer[pos];
    if constexpr (has_wait<Buffer>) {
      if (slot.defined() && !slot.device().is_cpu()) {
        const auto here = current_stream(slot.device());
        const auto to = given_or(consumer, here), user = given_or(reader, to);
        buffer.wait(here);
        auto copy = slot.clone();
        // The buffer does not say which stream adds to a slot. So the sum goes back in as a
        // gradient from this stream, and then every later use of it waits for the copy.
        add_in_form<longest_form<Buffer>()>(buffer, pos, std::exchange(slot, {}), here, consumer,
                                            Omitted{});
        buffer.wait(user);
        if (user != here && user.device() == here.device()) copy.record_stream(user);
        return copy;
      }
    }
    return slot;
  }

 private:
  template <class Given, class Stream>
  static Stream given_or([[maybe_unused]] const Given& given, Stream otherwise) {
    std::optional<Stream> stream;
    if constexpr (!is_omitted<Given>) stream = given;
    return stream && !stream->device().is_cpu() ? *stream : otherwise;
  }
};

template <class Buffer>
struct StreamsOf {
  using Type = PlainStreams;
};

}  // namespace detail

/// The number of arguments, counting `pos`, of the longest known form that `Buffer::add` has: 3, 4
/// or 5, or 0 if it has none. To override the detection, specialise this for your buffer type, or
/// define ACCRUE_COMPAT_ADD_ARITY for all types.
template <class Buffer>
#ifdef ACCRUE_COMPAT_ADD_ARITY
inline constexpr int add_arity = ACCRUE_COMPAT_ADD_ARITY;
static_assert(ACCRUE_COMPAT_ADD_ARITY >= 3 && ACCRUE_COMPAT_ADD_ARITY <= 5,
              "ACCRUE_COMPAT_ADD_ARITY must be 3, 4 or 5.");
#else
inline constexpr int add_arity = detail::longest_form<std::remove_reference_t<Buffer>>();
#endif

/// Adds `grad` to slot `pos` of `buffer`. `producer` is the stream that computed the gradient, and
/// `consumer` is the stream that will use the sum. A stream that you leave out, or write as `{}`,
/// is passed on as empty, which for PyTorch's and accrue's buffers means the current stream. Read
/// the sums with `take` or `peek`, which make the remaining waits.
///
/// `node` is the Node* that the buffer belongs to, and is ignored if the buffer's `add` has no such
/// parameter. Passing a consumer stream to an `add` that takes none is a compile error.
template <class Buffer, class Gradient, class Producer = detail::Omitted,
          class Consumer = detail::Omitted, class Node = detail::Omitted,
          class Streams = typename detail::StreamsOf<Buffer>::Type>
void add(Buffer& buffer, std::size_t pos, Gradient&& grad, Producer&& producer = {},
         Consumer&& consumer = {}, Node node = {}) {
  constexpr int kArity = add_arity<Buffer>;
  static_assert(kArity != 0,
                "accrue::compat::add: this buffer has none of the known forms add(pos, grad, "
                "producer), add(pos, grad, producer, consumer) and add(pos, grad, producer, "
                "consumer, Node*).");
  static_assert(kArity != 3 || detail::is_omitted<Consumer>,
                "accrue::compat::add: this buffer's add takes no consumer stream. Make that stream "
                "current, and leave the argument out.");

  const auto call = [&](auto& from, auto& to) {
    detail::add_in_form<kArity>(buffer, pos, std::forward<Gradient>(grad), from, to, node);
  };
  Streams::around_add(buffer, pos, grad, producer, consumer, call);
}

/// Moves the sums out of `buffer` into a vector, and makes them safe to use and to free on the
/// stream `consumer`. That defaults to the current stream of each sum's device. If you gave `add` a
/// consumer, pass the same one here. The host does not block.
template <class Buffer, class Consumer = detail::Omitted,
          class Streams = typename detail::StreamsOf<std::decay_t<Buffer>>::Type>
auto take(Buffer&& buffer, Consumer&& consumer = {}) {
  static_assert(!std::is_reference_v<Buffer>,
                "accrue::compat::take: it empties the buffer, so pass std::move(buffer).");
  Streams::wait(buffer, consumer);
  auto& slots = buffer.buffer;
  return std::vector<std::decay_t<decltype(slots[0])>>(std::make_move_iterator(slots.begin()),
                                                       std::make_move_iterator(slots.end()));
}

/// Returns the sum so far in slot `pos`, and leaves it in the buffer. Pass `consumer` as for
/// `take`. The result is safe to read and to free on the stream `reader`, which defaults to the
/// consumer. Later calls of `add` neither change it nor race with kernels that read it.
///
/// Do not write to the result: it shares the slot's memory where that is safe, and is otherwise a
/// copy. The host does not block. Throws std::out_of_range if there is no such slot.
template <class Buffer, class Consumer = detail::Omitted, class Reader = detail::Omitted,
          class Streams = typename detail::StreamsOf<Buffer>::Type>
auto peek(Buffer& buffer, std::size_t pos, Consumer&& consumer = {}, Reader&& reader = {}) {
  if (pos >= buffer.buffer.size()) {
    throw std::out_of_range("accrue::compat::peek: slot " + std::to_string(pos) +
                            " is out of range for a buffer of " +
                            std::to_string(buffer.buffer.size()) + ".");
  }
  return Streams::peek(buffer, pos, consumer, reader);
}

}  // namespace accrue::compat
