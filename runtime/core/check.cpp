#include "runtime/core/check.h"

#include <cstdio>
#include <mutex>
#include <sstream>
#include <utility>

namespace accrue {
namespace {

struct Warnings {
  std::mutex mutex;
  WarningHandler handler;
  std::atomic<bool> always = false;
};

// Never destroyed: a warning may come from a static object's destructor.
Warnings& warnings() {
  static auto* state = new Warnings;
  return *state;
}

}  // namespace

WarningHandler set_warning_handler(WarningHandler handler) {
  const std::lock_guard lock(warnings().mutex);
  return std::exchange(warnings().handler, std::move(handler));
}

void set_warn_always(bool on) { warnings().always = on; }

namespace detail {

std::string concat(std::initializer_list<Piece> pieces) {
  std::ostringstream text;
  for (const Piece& piece : pieces) piece.print(text);
  return text.str();
}

void fail(std::initializer_list<Piece> pieces) { throw Error(concat(pieces)); }

void warn(std::initializer_list<Piece> pieces) {
  const std::string text = concat(pieces);
  std::unique_lock lock(warnings().mutex);
  const WarningHandler handler = warnings().handler;
  lock.unlock();
  if (handler) {
    handler(text);
  } else {
    std::fprintf(stderr, "accrue warning: %s\n", text.c_str());
  }
}

bool warning_due(std::atomic<bool>& given) {
  return warnings().always || (!given.load(std::memory_order_relaxed) && !given.exchange(true));
}

}  // namespace detail
}  // namespace accrue
