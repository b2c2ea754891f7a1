#include "runtime/backends/sim/memory.h"

#include <cstring>
#include <new>

namespace accrue::detail::simulated {
namespace {

constexpr std::align_val_t kAlignment{256};

}  // namespace

std::string_view Tenancy::label_at(Address address) const {
  const auto after = labels.upper_bound(address);
  if (after == labels.begin()) return {};
  const Label& label = std::prev(after)->second;
  return address < label.end ? label.text : std::string_view();
}

Memory::Memory(int devices, std::int64_t capacity)
    : room_(devices, capacity), foreign_(std::make_shared<Tenancy>()) {}

void* Memory::allocate(int device, std::size_t bytes) {
  void* data = bytes <= room_[device] ? ::operator new(bytes, kAlignment, std::nothrow) : nullptr;
  if (!data) return nullptr;
  const Address first = address_of(data);
  blocks_.emplace(first, Block{device,
                               {first, first + bytes},
                               std::make_shared<Tenancy>(),
                               static_cast<std::byte*>(data)});
  sizes_[data] = bytes;
  room_[device] -= bytes;
  return data;
}

Bytes Memory::free(void* data) noexcept {
  const Bytes bytes = bytes_at(data, sizes_.extract(data).mapped());
  room_[find(data)->device] += bytes.end - bytes.begin;
  blocks_.erase(blocks_.find(bytes.begin), blocks_.lower_bound(bytes.end));
  ::operator delete(data, kAlignment);
  return bytes;
}

Memory::Blocks::iterator Memory::split(Address at) {
  const auto after = blocks_.lower_bound(at);
  if (after == blocks_.begin() || std::prev(after)->second.bytes.end <= at) return after;
  Block& head = std::prev(after)->second;
  head.was_split = true;
  const auto tail = blocks_.emplace_hint(after, at, head);
  if (head.unused) tail->second.unused += at - head.bytes.begin;
  head.bytes.end = tail->second.bytes.begin = at;
  return tail;
}

bool Memory::assign(Bytes bytes, Stream home) {
  const auto last = split(bytes.end);
  const auto first = split(bytes.begin);
  const bool reshaped = first->second.was_split || std::next(first) != last;
  // Only now, so that the part of a segment that is never used costs the host no memory.
  for (auto each = first; each != last; ++each) {
    const Block& part = each->second;
    if (part.unused) poison(part.unused, part.bytes.end - part.bytes.begin);
  }
  blocks_.erase(std::next(first), last);
  first->second = {first->second.device, bytes, std::make_shared<Tenancy>(Tenancy{.home = home})};
  return reshaped;
}

Block* Memory::find(const void* data) {
  const auto after = blocks_.upper_bound(address_of(data));
  if (after == blocks_.begin()) return nullptr;
  Block& block = std::prev(after)->second;
  return address_of(data) < block.bytes.end ? &block : nullptr;
}

const std::shared_ptr<Tenancy>& Memory::tenancy_at(const void* data) {
  const Block* block = find(data);
  return block ? block->tenancy : foreign_;
}

void Memory::poison(void* data, std::size_t bytes) { std::memset(data, 0xFF, bytes); }

}  // namespace accrue::detail::simulated
