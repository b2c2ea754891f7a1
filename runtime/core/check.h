// Raising errors and warnings. Their text is built only when they happen.
#pragma once

#include <accrue/error.h>

#include <atomic>
#include <initializer_list>
#include <ostream>
#include <string>

#include "kernels/shared.h"

namespace accrue::detail {

/// A reference to anything printable, so that formatting is compiled once and out of line.
class Piece {
 public:
  template <class T>
  Piece(const T& value)
      : value_(&value), print_([](std::ostream& out, const void* erased) {
          out << *static_cast<const T*>(erased);
        }) {}
  Piece(const char* text)
      : value_(text), print_([](std::ostream& out, const void* erased) {
          out << static_cast<const char*>(erased);
        }) {}

  void print(std::ostream& out) const { print_(out, value_); }

 private:
  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

std::string concat(std::initializer_list<Piece> pieces);
[[noreturn, gnu::cold]] void fail(std::initializer_list<Piece> pieces);
[[noreturn, gnu::cold]] void fail_for_memory(std::initializer_list<Piece> pieces);
[[gnu::cold]] void warn(std::initializer_list<Piece> pieces);
/// For destructors and kernels. If the program's handler throws, that is ignored.
[[gnu::cold]] void warn_without_throwing(std::initializer_list<Piece> pieces) noexcept;

/// Whether a once-per-process warning, which `given` stands for, is due.
bool warning_due(std::atomic<bool>& given);

}  // namespace accrue::detail

/// Throws an Error unless `condition` holds. Write "operation: what was found. What to do."
#define ACCRUE_CHECK(condition, ...)                                              \
  do {                                                                            \
    if (__builtin_expect(!(condition), 0)) ::accrue::detail::fail({__VA_ARGS__}); \
  } while (false)

#define ACCRUE_WARN_ONCE(...)                                                        \
  do {                                                                               \
    static std::atomic<bool> given;                                                  \
    if (::accrue::detail::warning_due(given)) ::accrue::detail::warn({__VA_ARGS__}); \
  } while (false)

/// For a step of the work that is done for every tensor or node, where a call would cost as much as
/// the step.
#define ACCRUE_ALWAYS_INLINE [[gnu::always_inline]] inline
