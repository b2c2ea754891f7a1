// Named tensors in safetensors files, and loading published models from them.
#pragma once

#include <accrue/tensor.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace accrue {

namespace nn {
class Module;
}

struct LoadOptions {
  /// Whether a name that only the model or only the file has is an error.
  bool strict = true;
};

#if defined(_GLIBCXX_USE_CXX11_ABI) && _GLIBCXX_USE_CXX11_ABI
// A linker name for each of libstdc++'s two string layouts, so that one program may use both.
struct [[gnu::abi_tag("cxx11")]] LoadReport;
#endif

/// The names that `load_weights` could not match.
struct LoadReport {
  std::vector<std::string> missing;  ///< Only in the model. These tensors keep their values.
  std::vector<std::string> unused;   ///< Only in the file, sorted.
};

namespace detail {
using NameVisitor = std::function<void(std::string_view)>;
void load_weights(std::string_view path, nn::Module& model, const LoadOptions& options,
                  const NameVisitor& on_missing, const NameVisitor& on_unused);
void save_safetensors(std::string_view path,
                      const std::vector<std::pair<std::string_view, Tensor>>& tensors,
                      const std::vector<std::pair<std::string_view, std::string_view>>& metadata);
}  // namespace detail

/// Fills a model's parameters and buffers, by name, from a safetensors file, a sharded model's
/// `*.safetensors.index.json`, or a folder with either. Each tensor keeps its type and device, and
/// a tied one may be stored under any of its names. It holds a few MiB of the file at a time, and
/// checks everything before the first write, so bad input leaves the model as it was.
inline LoadReport load_weights(std::string_view path, nn::Module& model,
                               const LoadOptions& options = {}) {
  LoadReport report;
  detail::load_weights(
      path, model, options, [&](std::string_view name) { report.missing.emplace_back(name); },
      [&](std::string_view name) { report.unused.emplace_back(name); });
  return report;
}

/// The same for a `std::filesystem::path`.
template <class Path, class = typename Path::string_type>
LoadReport load_weights(const Path& path, nn::Module& model, const LoadOptions& options = {}) {
  return load_weights(path.native(), model, options);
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
