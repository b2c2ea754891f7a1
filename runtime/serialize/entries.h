// What archives hold. Writing builds a tree, and a file is read as one list of dotted names.
#pragma once

#include <accrue/serialize.h>

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

struct WrittenEntries {
  struct Entry {
    std::string key;
    SavedValue value;
    std::shared_ptr<WrittenEntries> nested;  ///< In place of a value.
  };

  /// A new archive, or one that was moved from, gets its entries here.
  static const std::shared_ptr<WrittenEntries>& of(serialize::OutputArchive& archive);

  void add(Entry entry);
  bool holds(const WrittenEntries& other) const;

  std::vector<Entry> list;
  std::map<std::string, std::size_t, std::less<>> positions;
};

struct LoadedEntries {
  struct Entry {
    SavedValue value;
    bool is_archive = false;
    /// Whether the file or the caller chose the tensors' device. Otherwise they are on the CPU.
    bool has_device = false;
    std::size_t position = 0;
  };

  std::string op;  ///< The operation and the source, to start a message with.
  std::map<std::string, Entry, std::less<>> by_name;
};

/// The part of a file that an InputArchive shows.
struct ArchiveScope {
  using Entry = LoadedEntries::Entry;
  /// Where a module's tensors are stored, for those that are tied and so have several names.
  using Ties = std::unordered_map<const TensorImpl*, const Entry*>;

  /// An archive that has loaded nothing is empty.
  static const ArchiveScope& of(const serialize::InputArchive& archive);
  serialize::InputArchive archive() const;

  const std::string& op() const { return file->op; }
  /// The key's whole dotted name, quoted.
  std::string name(std::string_view key) const;
  ArchiveScope nested(std::string_view key) const;

  /// Null if there is none.
  const Entry* find(std::string_view key) const;
  /// The value, which must be there and of this kind.
  const SavedValue& value(std::string_view key, bool (SavedValue::*is_kind)() const,
                          const char* kind) const;
  /// The message for a key that is not there, or not of this kind.
  std::string missing(std::string_view key, const char* kind) const;
  std::vector<std::string_view> keys() const;

  std::shared_ptr<const LoadedEntries> file;
  std::string prefix;  ///< Empty, or ends with a dot.
  /// Set by the outermost Module::load, for the modules below it.
  std::shared_ptr<const Ties> ties;
};

/// `set_data`, after which any gradient is on the tensor's new device.
void replace_data(const Tensor& leaf, const Tensor& values);

}  // namespace accrue::detail
