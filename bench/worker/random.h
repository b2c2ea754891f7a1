// Random numbers that are the same for every library and platform.
#pragma once

#include <cstdint>
#include <vector>

namespace worker {

/// SplitMix64.
class Random {
 public:
  std::uint64_t bits() {
    std::uint64_t x = ++counter_ * 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(bits() % limit); }

  /// In [-1, 1).
  double real() { return static_cast<double>(bits() >> 11) * 0x1p-52 - 1; }

  std::vector<float> floats(std::int64_t count, double radius = 1, double centre = 0) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(centre + radius * real());
    return values;
  }

  /// From -1, 0 and 1, so that their sums and products are exact.
  std::vector<float> signs(std::int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(below(3) - 1);
    return values;
  }

  std::vector<std::int64_t> indices(std::int64_t count, std::int64_t limit) {
    std::vector<std::int64_t> values(count);
    for (std::int64_t& value : values) value = below(limit);
    return values;
  }

 private:
  std::uint64_t counter_ = 0;
};

}  // namespace worker
