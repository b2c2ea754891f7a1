// From an address in a kernel to the bytes that it stands for.
#pragma once

#include "tests/standin/ptx/block.h"
#include "tests/standin/ptx/warp.h"
#include "tests/standin/stop.h"

namespace standin::ptx {

inline const char* name_of(Space space) {
  constexpr std::array kNames{"global", "shared", "local", "parameter", "constant"};
  return kNames.at(static_cast<std::size_t>(space));
}

/// Checks one thread's access to the space that its instruction names, and returns the bytes.
template <bool kWrites>
[[gnu::always_inline]] inline auto locate(Warp& warp, int lane, Space named, std::uint64_t address,
                                          std::size_t bytes, bool is_strong = false)
    -> std::conditional_t<kWrites, std::byte*, const std::byte*> {
  if (named == Space::Shared) address = static_cast<std::uint32_t>(address);
  if ((address & (bytes - 1)) != 0) {
    stop("misaligned ", kWrites ? "store" : "load", " of ", bytes, " bytes at 0x", std::hex,
         address);
  }
  const Space space = space_of(address);
  // A module's global variables are kept with its constants.
  if (space != named && named != Space::Generic &&
      (space != Space::Table || named != Space::Global)) {
    stop("out of bounds: 0x", std::hex, address, " is not in ", name_of(named), " memory");
  }

  Block& block = warp.block();
  const std::size_t offset = address % kWindowBytes;
  const auto within = [&](auto* data, std::size_t size) {
    if (offset + bytes > size)
      stop("out of bounds: byte ", offset, " of ", name_of(space), " memory");
    return data + offset;
  };
  switch (space) {
    case Space::Global: return block.global.use(address, bytes, kWrites, is_strong);
    case Space::Local: return within(warp.local_memory(lane), block.program.local_bytes);
    case Space::Shared:
      return block.shared.use(offset, bytes, {warp.thread(lane), kWrites, is_strong});
    default: break;
  }
  if constexpr (kWrites) {
    stop("store to ", name_of(space), " memory");
  } else {
    const std::span table = space == Space::Table ? block.program.tables : block.parameters;
    return within(table.data(), table.size());
  }
}

}  // namespace standin::ptx
