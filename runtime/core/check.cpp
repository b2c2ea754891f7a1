#include "runtime/core/check.h"

#include <cstdio>
#include <sstream>
#include <utility>

#include "runtime/core/lasting.h"
#include "runtime/core/mutex.h"

namespace accrue {
namespace detail {

struct WarningState {
  std::atomic<bool> always = false;
  Mutex mutex;
  Lasting<WarningHandler> handler;
};
ACCRUE_SHARED WarningState warning_state;

}  // namespace detail

WarningHandler set_warning_handler(WarningHandler handler) {
  const std::lock_guard lock(detail::warning_state.mutex);
  return std::exchange(*detail::warning_state.handler, std::move(handler));
}

void set_warn_always(bool on) { detail::warning_state.always = on; }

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

void warn_without_throwing(std::initializer_list<Piece> pieces) noexcept {
  try {
    warn(pieces);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the handler has had the text
  }
}

void report_warning(std::string_view text) {
  std::unique_lock lock(warning_state.mutex);
  const WarningHandler handler = *warning_state.handler;
  lock.unlock();
  if (handler) {
    handler(text);
  } else {
    std::fprintf(stderr, "accrue warning: %s\n", std::string(text).c_str());
  }
}

bool warning_due(std::atomic<bool>& given) {
  return warning_state.always || (!given.load(std::memory_order_relaxed) && !given.exchange(true));
}

}  // namespace detail
}  // namespace accrue
