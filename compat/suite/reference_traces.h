// What InputBuffer::add asks of streams when it is given two gradients, in each arrangement of
// devices. The suite holds real releases to these, and accrue's tests hold its own engine to them.
//
// Each call starts with a bar. "rec S" records an event on S, "X<Y" makes X wait for one from Y,
// "keep S" is record_stream, and "add S" is the kernel. P1 and P2 are the producers, C the
// consumer, and D the default stream of the gradient's device, which is also current there.
#pragma once

#include <string>

namespace reference {

struct Arrangement {
  const char* name;
  int gradient_device;
  int producers_device;
  int consumer_device;
  int producers_on_consumer;  ///< How many of P1 and P2 are C itself.
  const char* up_to_2_7;
  const char* from_2_8;
};

inline constexpr Arrangement kArrangements[] = {
    {"one stream", 1, 1, 1, 2, "| | add C", "| | add C"},
    {"three streams on one device", 1, 1, 1, 0,
     "| rec P1, C<P1, keep C | rec P2, C<P2, keep C, add C",
     "| keep C, rec P1 | rec P2, C<P2, keep C, C<P1, keep C, add C"},
    {"first producer is the consumer", 1, 1, 1, 1, "| | rec P2, C<P2, keep C, add C",
     "| | rec P2, C<P2, keep C, add C"},
    {"gradient on the consumer's device only", 1, 0, 1, 0,
     "| rec D, C<D, keep C | rec D, C<D, keep C, add C",
     "| keep C, rec P1 | rec P2, C<P2, keep C, C<P1, keep C, add C"},
    {"gradient on the producers' device only", 1, 1, 0, 0,
     "| rec P1, D<P1, keep D | rec P2, D<P2, keep D, add D",
     "| rec P1 | rec P2, P1<P2, keep P1, add P1, rec P1"},
    {"gradient on a third device", 2, 0, 1, 0, "| | add D",
     "| rec P1 | rec P2, D<P2, keep D, D<P1, keep D, add D, rec D"},
};

/// The streams of an arrangement, and the text of what is asked of them.
template <class Stream>
class Recorder {
 public:
  template <class NewStream>
  Recorder(const Arrangement& arrangement, const NewStream& new_stream)
      : consumer(new_stream(arrangement.consumer_device)),
        first(arrangement.producers_on_consumer > 0 ? consumer
                                                    : new_stream(arrangement.producers_device)),
        second(arrangement.producers_on_consumer > 1 ? consumer
                                                     : new_stream(arrangement.producers_device)) {}

  void next_call() { text += text.empty() ? "|" : " |"; }

  /// Its kinds are Record, Wait, Keep and Launch, in that order.
  template <class Call>
  void note(const Call& call) {
    const char* const verbs[] = {"rec ", "", "keep ", "add "};
    text.append(text.back() == '|' ? " " : ", ").append(verbs[call.kind]).append(name(call.stream));
    if (call.kind == Call::Wait) text.append("<").append(name(call.other));
  }

  const Stream consumer, first, second;
  std::string text;

 private:
  const char* name(Stream stream) const {
    return stream == consumer ? "C"
           : stream == first  ? "P1"
           : stream == second ? "P2"
           : stream.id() == 0 ? "D"
                              : "?";
  }
};

}  // namespace reference
