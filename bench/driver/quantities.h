// Sizes and type pairs, as they are typed and printed.
#pragma once

#include <accrue/dtype.h>

#include "cli/support/text.h"

namespace cli::bench {

struct Types {
  accrue::ScalarType sum;
  accrue::ScalarType term;

  std::int64_t sum_size() const { return static_cast<std::int64_t>(elementSize(sum)); }
  std::int64_t term_size() const { return static_cast<std::int64_t>(elementSize(term)); }
  /// Such as "f32+=bf16".
  std::string text() const;
  bool operator==(const Types&) const = default;
};

/// Each of `texts` is one type for both, a pair such as "f32+=bf16" or "f32:bf16", or "all".
std::vector<Types> parse_types(const Strings& texts);

/// The elements that "300", "64K", "1Mi" or "2^20" stand for. With a final B, it counts bytes.
std::int64_t parse_size(const std::string& text, std::int64_t element_size);

/// The shortest exact form that `parse_size` reads.
std::string format_size(std::int64_t elements);

}  // namespace cli::bench
