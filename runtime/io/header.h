// The JSON header of a safetensors file. `op` starts each error's message.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace accrue::detail {

struct HeaderEntry {
  std::string dtype;
  std::vector<std::int64_t> sizes;
  std::int64_t begin = 0;  ///< In bytes, from the end of the header.
  std::int64_t end = 0;
};

struct Header {
  std::map<std::string, HeaderEntry, std::less<>> tensors;
  std::map<std::string, std::string, std::less<>> metadata;
};

/// Checks the structure, and that no number is negative, but not that the numbers agree.
Header parse_header(const std::string& op, std::string_view text);
std::string format_header(const std::string& op, const Header& header);

/// Text from a file, quoted and cut to a length that suits a message.
std::string excerpt(std::string_view text);

}  // namespace accrue::detail
