// Where in the user's program work was queued.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace accrue::detail::simulated {

/// Numbers call stacks. Noting one is cheap next to naming it, which waits for a report.
class Places {
 public:
  /// The number of the caller's stack. It is never 0, which stands for an unknown place.
  std::uint32_t here();

  /// The innermost frames that are not the library's, each on a line that starts with `prefix`.
  std::string describe(std::uint32_t place, std::string_view prefix) const;

 private:
  using Stack = std::vector<void*>;

  std::map<Stack, std::uint32_t> numbers_;
  std::vector<const Stack*> stacks_;
};

}  // namespace accrue::detail::simulated
