#include "examples/lm/config.h"

#include <nlohmann/json.hpp>

#include "examples/lm/files.h"

namespace lm {

using Json = nlohmann::ordered_json;

struct Config::Keys {
  // Null if the key is absent.
  Json at(const std::string& key) const {
    const Json::json_pointer pointer("/" + key);
    return all.contains(pointer) ? all.at(pointer) : Json();
  }
  std::string describe(const std::string& key) const {
    return key + " is " + (at(key).is_null() ? "missing" : at(key).dump());
  }

  Json all;
};

namespace {

constexpr int64_t kLargestSize = 1 << 20;
constexpr const char* kCorrectIt = "Correct the file, or download it again.";

Json parse_object(const std::filesystem::path& path) {
  try {
    Json all = Json::parse(read_file(path, kHowToGetTheModel));
    if (!all.is_object()) throw FileError(path, "this is not a JSON object", kCorrectIt);
    return all;
  } catch (const Json::exception& error) {
    // The text starts with the library's own number for the error, then gives line and column.
    const std::string cause = error.what();
    throw FileError(path, "this is not JSON:" + cause.substr(cause.find(' ')), kCorrectIt);
  }
}

}  // namespace

Config::Config(const std::filesystem::path& path)
    : path_(path), keys_(std::make_shared<Keys>(Keys{parse_object(path)})) {}

bool Config::has(const std::string& key) const { return !keys_->at(key).is_null(); }

bool Config::mentions(const std::string& key) const {
  return keys_->all.contains(Json::json_pointer("/" + key));
}

bool Config::is_object(const std::string& key) const { return keys_->at(key).is_object(); }

int64_t Config::integer(const std::string& key, int64_t low, int64_t high,
                        std::optional<int64_t> fallback) const {
  const Json value = keys_->at(key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number_integer() || value < low || value > high) {
    reject(key, "a whole number from " + std::to_string(low) + " to " + std::to_string(high));
  }
  return value.get<int64_t>();
}

int64_t Config::size(const std::string& key, std::optional<int64_t> fallback) const {
  return integer(key, 1, kLargestSize, fallback);
}

double Config::positive(const std::string& key, std::optional<double> fallback) const {
  const Json value = keys_->at(key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number() || value <= 0) reject(key, "a number above 0");
  return value.get<double>();
}

bool Config::flag(const std::string& key, bool fallback) const {
  const Json value = keys_->at(key);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) reject(key, "true or false");
  return value.get<bool>();
}

std::string Config::choice(const std::string& key,
                           const std::vector<std::string>& implemented) const {
  if (!has(key)) return implemented.front();
  std::string list;
  for (const std::string& each : implemented) {
    if (keys_->at(key) == each) return each;
    list += (list.empty() ? "" : " or ") + Json(each).dump();
  }
  refuse(key, list);
}

void Config::require(const std::string& key, const std::string& implemented) const {
  if (has(key) && keys_->at(key) != Json::parse(implemented)) refuse(key, implemented);
}

void Config::reject(const std::string& key, const std::string& requirement) const {
  throw FileError(path_, keys_->describe(key) + ", but it must be " + requirement, kCorrectIt);
}

void Config::refuse(const std::string& key, const std::string& implemented) const {
  throw FileError(path_, keys_->describe(key) + ", but only " + implemented + " is implemented",
                  "Choose another model with --model. docs/finetuning.md lists those that work.");
}

std::string Config::text_with_dtype(const std::string& dtype) const {
  Json all = keys_->all;
  // transformers converts the weights to the type that these name.
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (all.contains(key)) all[key] = dtype;
  }
  return all.dump(2) + "\n";
}

}  // namespace lm
