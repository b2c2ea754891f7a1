#include "tests/standin/model/transfers.h"

#include <algorithm>
#include <cstring>

#include "tests/standin/stop.h"

namespace standin {

void Transfers::add(const Touch& copy, std::byte* buffer, std::size_t size) {
  pending_.push_back({copy, buffer, {buffer, buffer + size}});
  if (copy.writes) std::fill_n(buffer, size, kPoison);
}

bool Transfers::Transfer::settle() const {
  const std::size_t size = contents.size();
  const bool is_intact =
      copy.writes ? std::all_of(buffer, buffer + size, [](std::byte b) { return b == kPoison; })
                  : std::memcmp(buffer, contents.data(), size) == 0;
  if (!is_intact) {
    stop("the host overwrote ", size, " pinned bytes at ", buffer, " before the copy ",
         copy.writes ? "to" : "from", " them was known to be over");
  }
  if (copy.writes) std::memcpy(buffer, contents.data(), size);
  return true;
}

void Transfers::settle(const VectorClock& host) {
  std::erase_if(pending_,
                [&](const Transfer& each) { return each.copy.is_before(host) && each.settle(); });
}

void Transfers::settle(Bytes bytes, bool writes) {
  std::erase_if(pending_, [&](const Transfer& each) {
    const Address begin = address_of(each.buffer);
    const bool overlaps = begin < bytes.end && bytes.begin < begin + each.contents.size();
    return overlaps && (writes || each.copy.writes) && each.settle();
  });
}

}  // namespace standin
