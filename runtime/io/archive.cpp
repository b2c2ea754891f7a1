#include "runtime/io/archive.h"

#include <optional>

namespace accrue::detail {
namespace {

template <class Number>
std::optional<Number> parse(const std::string& text) {
  Number value{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc() || end != last) return {};
  return value;
}

}  // namespace

const std::string& ArchiveReader::text(std::string_view key) {
  const auto found = header().metadata.find(key);
  ACCRUE_CHECK(found != header().metadata.end(), op(), ": it has no value ", excerpt(key), ".");
  keys_read_.emplace(key);
  return found->second;
}

double ArchiveReader::real(std::string_view key) {
  const std::optional value = parse<double>(text(key));
  ACCRUE_CHECK(value, op(), ": ", excerpt(key), " is ", excerpt(text(key)),
               ", but must be a number.");
  return *value;
}

double ArchiveReader::real(std::string_view key, double least, double most) {
  const double value = real(key);
  ACCRUE_CHECK(value >= least && value <= most, op(), ": ", excerpt(key), " is ", value,
               ", but must be from ", least, " to ", most, ".");
  return value;
}

std::int64_t ArchiveReader::integer(std::string_view key) {
  const std::optional value = parse<std::int64_t>(text(key));
  ACCRUE_CHECK(value, op(), ": ", excerpt(key), " is ", excerpt(text(key)),
               ", but must be an integer of 64 bits.");
  return *value;
}

std::int64_t ArchiveReader::count(std::string_view key, std::int64_t most) {
  const std::int64_t value = integer(key);
  ACCRUE_CHECK(value >= 0 && value <= most, op(), ": ", excerpt(key), " is ", value,
               ", but must be from 0 to ", most, ".");
  return value;
}

Tensor ArchiveReader::tensor(std::string_view name, ScalarType type, IntArrayRef sizes) {
  const IntArrayRef found = entry(name).sizes;
  ACCRUE_CHECK(dtype(name) == type && found == sizes, op(), ": tensor ", excerpt(name), " is ",
               dtype(name), " ", found, " in the file, but must be ", type, " ", sizes, ".");
  tensors_read_.emplace(name);
  return read(name);
}

void ArchiveReader::check_all_read(std::string_view prefix, const char* owner) const {
  const auto check = [&](const auto& all, const auto& asked) {
    for (const auto& [name, value] : all) {
      ACCRUE_CHECK(!name.starts_with(prefix) || asked.contains(name), op(), ": it has ",
                   excerpt(name), ", for which this ", owner, " has no place.");
    }
  };
  check(header().tensors, tensors_read_);
  check(header().metadata, keys_read_);
}

void ArchiveReader::apply() {
  for (std::function<void()>& change : changes_) std::exchange(change, nullptr)();
}

}  // namespace accrue::detail
