// The public safetensors::File and safetensors::save.
#include <accrue/safetensors.h>

#include "runtime/core/check.h"
#include "runtime/io/safetensors.h"

namespace accrue {

void detail::save_safetensors(
    std::string_view path, const std::vector<std::pair<std::string_view, Tensor>>& tensors,
    const std::vector<std::pair<std::string_view, std::string_view>>& metadata) {
  SafetensorsWriter writer("safetensors::save", path);
  for (const auto& [name, tensor] : tensors) writer.add(name, tensor);
  for (const auto& [key, value] : metadata) writer.add_metadata(key, value);
  writer.commit();
}

namespace safetensors {
namespace {

template <class Map>
std::vector<std::string_view> keys_of(const Map& map) {
  std::vector<std::string_view> keys;
  keys.reserve(map.size());
  for (const auto& each : map) keys.emplace_back(each.first);
  return keys;
}

}  // namespace

struct File::Body : detail::SafetensorsReader {
  using SafetensorsReader::SafetensorsReader;
};

File::File(std::string_view path) : body_(std::make_unique<Body>("safetensors::File", path)) {}
File::File(File&&) noexcept = default;
File& File::operator=(File&&) noexcept = default;
File::~File() = default;

const File::Body& File::body() const {
  ACCRUE_CHECK(body_, "safetensors::File: this one has been moved from.");
  return *body_;
}

std::vector<std::string_view> File::names() const { return keys_of(body().header().tensors); }
bool File::contains(std::string_view name) const { return body().header().tensors.contains(name); }
IntArrayRef File::sizes(std::string_view name) const { return body().entry(name).sizes; }
ScalarType File::dtype(std::string_view name) const { return body().dtype(name); }
Tensor File::read(std::string_view name) const { return body().read(name); }

std::vector<std::string_view> File::metadata_keys() const {
  return keys_of(body().header().metadata);
}

std::optional<std::string_view> File::metadata(std::string_view key) const {
  const auto& all = body().header().metadata;
  const auto found = all.find(key);
  if (found == all.end()) return {};
  return found->second;
}

}  // namespace safetensors
}  // namespace accrue
