#include "tests/standin/model/memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "tests/standin/model/refusal.h"

namespace standin {
namespace {

constexpr std::size_t kGranule = 64 << 10;       // A whole number of pages on any host.
constexpr std::size_t kMostPoisoned = 32 << 20;  // The rest takes no memory until it is used.

/// An allocation is two such spans. The first is protected, and the second holds the bytes.
std::size_t span_of(std::size_t size) { return (size / kGranule + 2) * kGranule; }

}  // namespace

void* Memory::allocate(std::size_t size, int owner) {
  const std::size_t span = span_of(size);
  void* const mapped =
      mmap(nullptr, 2 * span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(mapped != MAP_FAILED, cudaErrorMemoryAllocation);
  std::byte* const storage = static_cast<std::byte*>(mapped) + span;
  if (mprotect(storage, span, PROT_READ | PROT_WRITE) != 0) {
    munmap(mapped, 2 * span);
    throw Refusal{cudaErrorMemoryAllocation};
  }
  std::fill_n(storage, std::min(size, kMostPoisoned), kPoison);
  void* const pointer = owner == kHost ? storage : mapped;
  allocations_[address_of(pointer)] = {address_of(pointer), size, storage, owner};
  return pointer;
}

void Memory::release(const Allocation& allocation) {
  const std::size_t span = span_of(allocation.size);
  munmap(allocation.storage - span, 2 * span);
  allocations_.erase(Address{allocation.address});
}

const Allocation* Memory::find_near(Address address) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  const Allocation& before = std::prev(after)->second;
  return address - before.address < span_of(before.size) ? &before : nullptr;
}

const Allocation* Memory::find(Address address) const {
  const Allocation* near = find_near(address);
  return near && address < near->bytes().end ? near : nullptr;
}

std::size_t Memory::used(int device) const {
  std::size_t total = 0;
  for (const auto& [address, allocation] : allocations_) {
    if (allocation.owner == device) total += allocation.size;
  }
  return total;
}

}  // namespace standin
