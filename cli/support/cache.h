// Folders that are filled once and shared between runs.
#pragma once

#include <functional>

#include "cli/support/text.h"

namespace cli {

/// Says what is being done now.
using Progress = std::function<void(const std::string&)>;

/// A conda environment cannot be renamed into place, so an entry counts only once it is marked
/// complete, and whatever an interrupted run left is thrown away by the next.
class Cache {
 public:
  /// An empty `root` means accrue/ in the user's cache folder.
  explicit Cache(const fs::path& root);

  fs::path path(const std::string& name) const { return root_ / name; }
  bool has(const std::string& name) const;

  /// Returns the entry's folder. If it is not complete, `fill` is called to create it.
  fs::path get(const std::string& name, const Progress& progress,
               const std::function<void(const fs::path&)>& fill) const;

 private:
  fs::path root_;
};

}  // namespace cli
