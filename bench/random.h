// Random bits that are the same on every platform.
#pragma once

#include <cstdint>

namespace bench {

// The SplitMix64 generator's output for a counter.
inline uint64_t scramble(uint64_t counter) {
  uint64_t bits = counter * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace bench
