// Copies to and from pinned memory that the host does not yet know to be over.
#pragma once

#include <vector>

#include "tests/standin/model/memory.h"

namespace standin {

using accrue::detail::VectorClock;
using accrue::detail::simulated::Touch;

/// The host's own loads and stores cannot be watched. So a buffer is compared with what it held
/// when its copy was queued, and a destination holds poison until its copy is known to be over.
class Transfers {
 public:
  void add(const Touch& copy, std::byte* buffer, std::size_t size);

  /// Ends the copies that are before `host`.
  void settle(const VectorClock& host);
  /// Ends those that are in the way of a device's use of `bytes`.
  void settle(Bytes bytes, bool writes);

 private:
  struct Transfer {
    bool settle() const;

    Touch copy;
    std::byte* buffer;
    std::vector<std::byte> contents;
  };

  std::vector<Transfer> pending_;
};

}  // namespace standin
