// A checkpoint's numbers and tensors, by name.
#pragma once

#include <array>
#include <charconv>
#include <functional>
#include <set>

#include "runtime/core/check.h"
#include "runtime/io/safetensors.h"

namespace accrue::detail {

class ArchiveWriter : public SafetensorsWriter {
 public:
  using SafetensorsWriter::SafetensorsWriter;

  /// As the shortest text that gives the same bits back, whatever the locale.
  template <class Number>
  void add_number(std::string_view key, Number value) {
    std::array<char, 32> text{};
    add_metadata(key, {text.data(), std::to_chars(text.begin(), text.end(), value).ptr});
  }
};

/// Each part of a checkpoint reads and checks all that it needs, and defers its changes.
class ArchiveReader : public SafetensorsReader {
 public:
  using SafetensorsReader::SafetensorsReader;

  bool has_text(std::string_view key) const { return header().metadata.contains(key); }
  bool has_tensor(std::string_view name) const { return header().tensors.contains(name); }

  const std::string& text(std::string_view key);
  double real(std::string_view key);
  double real(std::string_view key, double least, double most);
  std::int64_t integer(std::string_view key);
  /// The default for `most` leaves room to go on counting.
  std::int64_t count(std::string_view key, std::int64_t most = std::int64_t{1} << 62);
  /// A new CPU tensor, which must have this type and these sizes.
  Tensor tensor(std::string_view name, ScalarType type, IntArrayRef sizes);

  /// Fails if anything whose name starts with `prefix` has not been asked for.
  void check_all_read(std::string_view prefix, const char* owner) const;
  bool was_read(std::string_view tensor) const { return tensors_read_.contains(tensor); }

  void defer(std::function<void()> change) { changes_.push_back(std::move(change)); }
  void apply();

 private:
  std::set<std::string, std::less<>> keys_read_;
  std::set<std::string, std::less<>> tensors_read_;
  std::vector<std::function<void()>> changes_;
};

}  // namespace accrue::detail
