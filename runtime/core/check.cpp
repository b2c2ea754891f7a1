#include "runtime/core/check.h"

#include <cstdio>
#include <sstream>
#include <utility>

#include "runtime/core/mutex.h"

namespace accrue {
namespace {

constinit std::atomic<bool> warn_always = false;
constinit detail::Mutex handler_mutex;

/// The caller holds the mutex.
WarningHandler& warning_handler() {
  static auto* const handler = new WarningHandler;  // It outlives the program's static objects.
  return *handler;
}

}  // namespace

WarningHandler set_warning_handler(WarningHandler handler) {
  const std::lock_guard lock(handler_mutex);
  return std::exchange(warning_handler(), std::move(handler));
}

void set_warn_always(bool on) { warn_always = on; }

namespace detail {

std::string concat(std::initializer_list<Piece> pieces) {
  std::ostringstream text;
  for (const Piece& piece : pieces) piece.print(text);
  return text.str();
}

void fail(std::initializer_list<Piece> pieces) { throw Error(concat(pieces)); }

void fail_for_memory(std::initializer_list<Piece> pieces) {
  throw OutOfMemoryError(concat(pieces));
}

void warn(std::initializer_list<Piece> pieces) { report_warning(concat(pieces)); }

void report_warning(std::string_view text) {
  std::unique_lock lock(handler_mutex);
  const WarningHandler handler = warning_handler();
  lock.unlock();
  if (handler) {
    handler(text);
  } else {
    std::fprintf(stderr, "accrue warning: %s\n", std::string(text).c_str());
  }
}

bool warning_due(std::atomic<bool>& given) {
  return warn_always || (!given.load(std::memory_order_relaxed) && !given.exchange(true));
}

}  // namespace detail
}  // namespace accrue
