// Reading and writing safetensors files, and loading a model's weights from them.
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
  /// Whether `load_weights` throws Error for a name that only the model or only the file has. If
  /// false, it lists such names in its LoadReport.
  bool strict = true;
};

#if defined(_GLIBCXX_USE_CXX11_ABI) && _GLIBCXX_USE_CXX11_ABI
// The tag gives each of libstdc++'s two string ABIs its own symbols, so one program may use both.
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

/// Loads a model's parameters and buffers by their dotted names. `path` is a safetensors file, a
/// sharded model's `*.safetensors.index.json`, or a folder that holds either. Values are converted
/// to each tensor's own dtype and device. A tied weight may be stored under any of its names.
///
/// Names, shapes and dtypes are checked before the first write, so a mismatch throws Error and
/// leaves the model as it was. Only a few MiB of the file are held in memory at a time.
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

/// A safetensors file that is open for reading. The constructor checks the header, and `read` loads
/// one tensor at a time. The string views and sizes that it returns stay valid for as long as the
/// File exists. Saving to the same path does not change what an open File reads.
class File {
 public:
  explicit File(std::string_view path);
  File(File&&) noexcept;
  File& operator=(File&&) noexcept;
  ~File();

  /// The tensors' names, sorted. They include tensors whose dtype accrue does not have, for which
  /// `dtype` and `read` throw Error.
  std::vector<std::string_view> names() const;
  bool contains(std::string_view name) const;
  IntArrayRef sizes(std::string_view name) const;
  ScalarType dtype(std::string_view name) const;
  /// Reads the tensor into new CPU memory.
  Tensor read(std::string_view name) const;

  std::vector<std::string_view> metadata_keys() const;
  std::optional<std::string_view> metadata(std::string_view key) const;

 private:
  struct Body;
  const Body& body() const;

  std::unique_ptr<Body> body_;
};

/// Writes dense tensors from any device to a safetensors file, after waiting for the current
/// streams. Names and metadata must be UTF-8. The write is atomic: even after a crash, `path` holds
/// either its old contents or all of the new. When the call returns, they are on disk.
inline void save(std::string_view path, const std::map<std::string, Tensor>& tensors,
                 const std::map<std::string, std::string>& metadata = {}) {
  detail::save_safetensors(path, {tensors.begin(), tensors.end()},
                           {metadata.begin(), metadata.end()});
}

}  // namespace safetensors
}  // namespace accrue
