// Reads the config.json that Hugging Face publishes with a model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace lm {

inline constexpr const char* kHowToGetTheModel =
    "Run examples/lm/prepare.py to fetch a model, and pass its folder with --model.";

// A key may be nested, as in "rope_scaling/factor". One that is absent or null gets the fallback.
// Every error is a FileError that names the key and its value.
class Config {
 public:
  explicit Config(const std::filesystem::path& path);

  bool has(const std::string& key) const;
  // Whether the key is there, even as null.
  bool mentions(const std::string& key) const;
  bool is_object(const std::string& key) const;
  int64_t integer(const std::string& key, int64_t low, int64_t high,
                  std::optional<int64_t> fallback = {}) const;
  int64_t size(const std::string& key, std::optional<int64_t> fallback = {}) const;
  double positive(const std::string& key, std::optional<double> fallback = {}) const;
  bool flag(const std::string& key, bool fallback) const;

  // One of the implemented values. The first is the fallback.
  std::string choice(const std::string& key, const std::vector<std::string>& implemented) const;
  // Refuses a key that has any value but this one, which is written as JSON.
  void require(const std::string& key, const std::string& implemented) const;
  // `requirement` follows "it must be".
  [[noreturn]] void reject(const std::string& key, const std::string& requirement) const;

  // The file's text, for the same model with weights of this dtype.
  std::string text_with_dtype(const std::string& dtype) const;

 private:
  struct Keys;

  [[noreturn]] void refuse(const std::string& key, const std::string& implemented) const;

  std::filesystem::path path_;
  std::shared_ptr<const Keys> keys_;
};

}  // namespace lm
