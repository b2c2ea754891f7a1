// Buffers with each form of `add`, which note what they were given. C++17.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

namespace mock {

using Gradient = std::unique_ptr<int>;  // It can only be moved.

struct Stream {
  explicit Stream(int number) : id(number) {}
  int id;
};
using MaybeStream = std::optional<Stream>;

struct Node {};

struct Notes {
  void note(int form, std::size_t slot, Gradient& grad, const MaybeStream& from,
            const MaybeStream& to, Node* target) {
    *this = {form, slot, *grad, from ? from->id : -1, to ? to->id : -1, target};
    grad.reset();
  }

  int arity = 0;
  std::size_t pos = 0;
  int value = 0;
  int producer = 0;
  int consumer = 0;
  Node* node = nullptr;
};

struct Three : Notes {
  void add(std::size_t slot, Gradient grad, const MaybeStream& from) {
    note(3, slot, grad, from, {}, nullptr);
  }
};

struct Four : Notes {
  void add(std::size_t slot, Gradient&& grad, const MaybeStream& from, const MaybeStream& to) {
    note(4, slot, grad, from, to, nullptr);
  }
};

struct Five : Notes {
  void add(std::size_t slot, Gradient&& grad, const MaybeStream& from, const MaybeStream& to,
           Node* target) {
    note(5, slot, grad, from, to, target);
  }
};

struct FourAndFive : Four {
  using Four::add;
  void add(std::size_t slot, Gradient&& grad, const MaybeStream& from, const MaybeStream& to,
           Node* target) {
    note(5, slot, grad, from, to, target);
  }
};

// Forms that must not be taken for a known one.
struct Two {
  void add(std::size_t, Gradient);
};
template <class Last>
struct EndsIn {
  void add(std::size_t, Gradient&&, const MaybeStream&, const MaybeStream&, Last);
};

}  // namespace mock
