// The simulated devices' memory, which is the host's.
#pragma once

#include <accrue/stream.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/backends/sim/shadow.h"

namespace accrue::detail::simulated {

/// The time for which a block belongs to one storage. Reports may need it after it has ended.
struct Tenancy {
  struct Label {
    Address end;
    std::string text;
  };

  /// The name given to the memory at `address`, or nothing.
  std::string_view label_at(Address address) const;

  Stream home;
  std::vector<Stream> kept_on;
  std::map<Address, Label> labels;
};

inline Bytes bytes_at(const void* data, std::size_t count) {
  return {address_of(data), address_of(data) + count};
}

/// The part of an allocation that the cache last gave to one storage, or has yet to give out.
struct Block {
  int device;
  Bytes bytes;
  std::shared_ptr<Tenancy> tenancy;
  std::byte* unused = nullptr;  ///< Its start, until it is first given out.
  bool was_split = false;
};

class Memory {
 public:
  Memory(int devices, std::int64_t capacity);

  /// Null if the device is full. `assign` poisons each part when it is first given out.
  void* allocate(int device, std::size_t bytes);
  Bytes free(void* data) noexcept;
  /// Starts a tenancy of some allocated bytes. Returns whether that took a split or a join.
  bool assign(Bytes bytes, Stream home);

  /// Null for memory that no device allocated.
  Block* find(const void* data);
  const std::shared_ptr<Tenancy>& tenancy_at(const void* data);

  /// Makes every float a NaN and every index -1.
  static void poison(void* data, std::size_t bytes);

 private:
  using Blocks = std::map<Address, Block>;

  /// Makes sure that no block crosses `at`, and returns the first from there on.
  Blocks::iterator split(Address at);

  std::vector<std::size_t> room_;
  std::map<void*, std::size_t> sizes_;      // Of the allocations.
  Blocks blocks_;                           // They tile the allocations.
  const std::shared_ptr<Tenancy> foreign_;  // Stands for all memory that is in no block.
};

}  // namespace accrue::detail::simulated
