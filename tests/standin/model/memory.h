// Device memory and pinned host memory.
#pragma once

#include <cstddef>
#include <map>

#include "runtime/backends/sim/shadow.h"

namespace standin {

using accrue::detail::simulated::Address;
using accrue::detail::simulated::address_of;
using accrue::detail::simulated::Bytes;

/// Fills memory that has not been written. It is a NaN in every floating-point format.
constexpr std::byte kPoison{0xff};

/// The owner of pinned memory.
constexpr int kHost = -1;

struct Allocation {
  bool is_pinned() const { return owner == kHost; }
  Bytes bytes() const { return {address, address + size}; }

  Address address = 0;
  std::size_t size = 0;
  std::byte* storage = nullptr;
  int owner = kHost;
};

/// The host cannot use a device address: its pages are protected, and the bytes lie elsewhere.
class Memory {
 public:
  void* allocate(std::size_t size, int owner);
  void release(const Allocation& allocation);

  const Allocation* find(Address address) const;
  /// Also finds the allocation that `address` has run off the end of.
  const Allocation* find_near(Address address) const;
  std::size_t used(int device) const;

 private:
  std::map<Address, Allocation> allocations_;
};

}  // namespace standin
