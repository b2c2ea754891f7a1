// JSON as the commands write it.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace cli {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Indented, and with U+FFFD in place of what is not UTF-8.
inline std::string pretty(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace cli
