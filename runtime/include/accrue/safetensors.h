// Named tensors in safetensors files.
#pragma once

#include <accrue/tensor.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace accrue {

namespace detail {
void save_safetensors(std::string_view path,
                      const std::vector<std::pair<std::string_view, Tensor>>& tensors,
                      const std::vector<std::pair<std::string_view, std::string_view>>& metadata);
}

namespace safetensors {

/// An open file, whose header has been checked. The views that it returns live as long as it does.
/// Saving over its path does not change what it reads.
class File {
 public:
  explicit File(std::string_view path);
  File(File&&) noexcept;
  File& operator=(File&&) noexcept;
  ~File();

  /// Sorted. It includes tensors of types that accrue lacks, for which `dtype` and `read` fail.
  std::vector<std::string_view> names() const;
  bool contains(std::string_view name) const;
  IntArrayRef sizes(std::string_view name) const;
  ScalarType dtype(std::string_view name) const;
  /// A new CPU tensor.
  Tensor read(std::string_view name) const;

  std::vector<std::string_view> metadata_keys() const;
  std::optional<std::string_view> metadata(std::string_view key) const;

 private:
  struct Body;
  const Body& body() const;

  std::unique_ptr<Body> body_;
};

/// Writes dense tensors from any device, waiting for the current streams. Names and metadata are
/// UTF-8. Whatever happens, `path` holds either its old contents or all of the new, and after a
/// return they are on disk.
inline void save(std::string_view path, const std::map<std::string, Tensor>& tensors,
                 const std::map<std::string, std::string>& metadata = {}) {
  detail::save_safetensors(path, {tensors.begin(), tensors.end()},
                           {metadata.begin(), metadata.end()});
}

}  // namespace safetensors
}  // namespace accrue
