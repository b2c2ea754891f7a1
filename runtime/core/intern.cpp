#include <accrue/detail/intern.h>

#include <set>
#include <string>

#include "runtime/core/lasting.h"
#include "runtime/core/mutex.h"

namespace accrue::detail {

std::string_view intern(std::string_view text) {
  static constinit Mutex mutex;
  static constinit Lasting<std::set<std::string>> texts;
  const std::lock_guard lock(mutex);
  return *texts->emplace(text).first;
}

}  // namespace accrue::detail
