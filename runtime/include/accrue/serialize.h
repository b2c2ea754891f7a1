// Saving and loading tensors, modules and optimizers with libtorch's calls. The files are
// safetensors, which docs/saving.md describes. accrue.h does not include this header.
#pragma once

#include <accrue/detail/saved_data.h>
#include <accrue/nn/module.h>
#include <accrue/optim/optimizer.h>
#include <accrue/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace accrue {

namespace detail {
struct ArchiveScope;
struct WrittenEntries;
/// libtorch's nested archives share a compilation unit. accrue's need none, so this is empty.
struct CompilationUnit {};
}  // namespace detail

namespace serialize {

/// Collects tensors, plain values and nested archives by key. It does not copy tensors, so the file
/// gets the values that they have when `save_to` is called. Writing a key again replaces its value.
class OutputArchive final {
 public:
  OutputArchive() = default;
  explicit OutputArchive(detail::CompilationUnit /*shared*/) {}
  OutputArchive(OutputArchive&&) noexcept = default;
  OutputArchive& operator=(OutputArchive&&) noexcept = default;

  detail::CompilationUnit compilation_unit() const { return {}; }

  /// The tensor may be dense, sparse or undefined. As in libtorch, `is_buffer` does not affect what
  /// is read back.
  void write(std::string_view key, const Tensor& tensor, bool is_buffer = false);
  /// `value` is libtorch's `IValue`: none, a number, UTF-8 text, or a list of numbers or of
  /// tensors.
  void write(std::string_view key, const detail::SavedValue& value);
  /// Each entry of `nested` is stored as "key.entry".
  void write(std::string_view key, OutputArchive& nested);
  template <class... Args>
  void operator()(Args&&... args) {
    write(std::forward<Args>(args)...);
  }

  /// Every form waits for the current streams. Saving to a path is atomic: even after a crash,
  /// `path` holds either its old contents or all of the new. When the call returns, they are on
  /// disk.
  void save_to(std::string_view path);
  template <class Path, class = typename Path::string_type>
  void save_to(const Path& path) {
    save_to(path.native());
  }
  void save_to(std::ostream& stream);
  /// `writer(data, size)` must write all `size` bytes, and return the number written.
  void save_to(const std::function<std::size_t(const void*, std::size_t)>& writer);

 private:
  friend struct detail::WrittenEntries;
  std::shared_ptr<detail::WrittenEntries> entries_;
};

/// Reads what an OutputArchive saved, or the tensors of any safetensors file. If `key` has no entry
/// of the requested kind, `try_read` returns false and `read` throws Error.
class InputArchive final {
 public:
  InputArchive() = default;
  InputArchive(InputArchive&&) noexcept = default;
  InputArchive& operator=(InputArchive&&) noexcept = default;

  /// Reads and checks the whole file. Tensors go to `device`, or by default to the device that they
  /// were saved from.
  void load_from(std::string_view path, std::optional<Device> device = {});
  template <class Path, class = typename Path::string_type>
  void load_from(const Path& path, std::optional<Device> device = {}) {
    load_from(path.native(), device);
  }
  /// Reads the whole stream from its start, so the stream must be seekable.
  void load_from(std::istream& stream, std::optional<Device> device = {});
  void load_from(const char* data, std::size_t size, std::optional<Device> device = {});
  /// `reader(position, data, size)` must read all `size` bytes, and return the number read. The
  /// second function returns the archive's size in bytes.
  void load_from(const std::function<std::size_t(std::uint64_t, void*, std::size_t)>& reader,
                 const std::function<std::size_t()>& size, std::optional<Device> device = {});

  /// If `tensor` is a defined leaf, it must have the saved dtype, and takes the saved memory, shape
  /// and device as by `set_data`. Otherwise the handle is rebound to the saved tensor, which
  /// requires grad if the original did.
  bool try_read(std::string_view key, Tensor& tensor, bool is_buffer = false);
  void read(std::string_view key, Tensor& tensor, bool is_buffer = false);
  bool try_read(std::string_view key, detail::SavedValue& value);
  void read(std::string_view key, detail::SavedValue& value);
  bool try_read(std::string_view key, InputArchive& nested);
  void read(std::string_view key, InputArchive& nested);
  template <class... Args>
  void operator()(Args&&... args) {
    read(std::forward<Args>(args)...);
  }

  /// The keys in the order in which they were written, without those inside nested archives.
  std::vector<std::string> keys() const {
    std::vector<std::string> list;
    visit_keys([&](std::string_view key) { list.emplace_back(key); });
    return list;
  }

 private:
  void visit_keys(const std::function<void(std::string_view)>& visit) const;

  friend struct detail::ArchiveScope;
  mutable std::shared_ptr<const detail::ArchiveScope> scope_;  // Made at first use.
};

/// These store a single tensor under the key "0".
inline OutputArchive& operator<<(OutputArchive& archive, const Tensor& tensor) {
  archive.write("0", tensor);
  return archive;
}
inline InputArchive& operator>>(InputArchive& archive, Tensor& tensor) {
  archive.read("0", tensor);
  return archive;
}

/// These call the module's or the optimizer's `save` or `load`.
OutputArchive& operator<<(OutputArchive& archive, const std::shared_ptr<const nn::Module>& module);
InputArchive& operator>>(InputArchive& archive, const std::shared_ptr<nn::Module>& module);
template <class Contained>
OutputArchive& operator<<(OutputArchive& archive, const nn::ModuleHolder<Contained>& module) {
  return archive << module.ptr();
}
template <class Contained>
InputArchive& operator>>(InputArchive& archive, const nn::ModuleHolder<Contained>& module) {
  return archive >> module.ptr();
}
inline OutputArchive& operator<<(OutputArchive& archive, const optim::Optimizer& optimizer) {
  optimizer.save(archive);
  return archive;
}
inline InputArchive& operator>>(InputArchive& archive, optim::Optimizer& optimizer) {
  optimizer.load(archive);
  return archive;
}

}  // namespace serialize

/// Saves a tensor, a module (its holder or shared pointer), an optimizer, or anything else that has
/// an `operator<<` for archives. `where` is a path, a stream or a function, as for
/// OutputArchive::save_to.
template <class Value, class... Where>
void save(const Value& value, Where&&... where) {
  serialize::OutputArchive archive;
  archive << value;
  archive.save_to(std::forward<Where>(where)...);
}

/// The tensors have the keys "0", "1" and so on.
template <class... Where>
void save(const std::vector<Tensor>& tensors, Where&&... where) {
  serialize::OutputArchive archive;
  for (std::size_t i = 0; i < tensors.size(); ++i) archive.write(std::to_string(i), tensors[i]);
  archive.save_to(std::forward<Where>(where)...);
}

/// Loads what `save` wrote. `where` is the arguments of InputArchive::load_from, such as a path and
/// optionally a device.
template <class Value, class... Where>
void load(Value& value, Where&&... where) {
  serialize::InputArchive archive;
  archive.load_from(std::forward<Where>(where)...);
  archive >> value;
}

/// Appends to `tensors`.
template <class... Where>
void load(std::vector<Tensor>& tensors, Where&&... where) {
  serialize::InputArchive archive;
  archive.load_from(std::forward<Where>(where)...);
  for (std::size_t i = 0;; ++i) {
    Tensor next;
    if (i == 0 && !archive.keys().empty()) {
      archive.read("0", next);  // It is an error if the file holds something else.
    } else if (!archive.try_read(std::to_string(i), next)) {
      return;
    }
    tensors.push_back(std::move(next));
  }
}

}  // namespace accrue
