#include "cli/support/cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include <system_error>

#include "runtime/support/files.h"

namespace cli {
namespace {

constexpr const char* kMarker = ".accrue-complete";

/// Children inherit it on purpose: if this program is killed, the entry stays locked until the
/// installer that it left behind has stopped writing.
class Lock {
 public:
  Lock(const fs::path& path, const Progress& progress)
      : file_(open(path.c_str(), O_RDWR | O_CREAT, 0666)) {
    if (file_.get() >= 0 && flock(file_.get(), LOCK_EX | LOCK_NB) == 0) return;
    if (errno == EWOULDBLOCK) {
      progress("waiting for another process to release " + in_quotes(path));
      if (flock(file_.get(), LOCK_EX) == 0) return;
    }
    throw std::system_error(errno, std::generic_category(), "cannot lock " + in_quotes(path));
  }
  ~Lock() { flock(file_.get(), LOCK_UN); }

 private:
  accrue::detail::Descriptor file_;
};

fs::path default_root() {
  if (const fs::path xdg = environment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "accrue";
  if (const fs::path home = environment("HOME"); !home.empty()) return home / ".cache/accrue";
  throw std::runtime_error("neither XDG_CACHE_HOME nor HOME is set; pass --cache");
}

}  // namespace

Cache::Cache(const fs::path& root) : root_(fs::absolute(root.empty() ? default_root() : root)) {
  std::error_code error;
  fs::create_directories(root_, error);
  if (error) throw std::system_error(error, "cannot create the cache " + in_quotes(root_));
}

bool Cache::has(const std::string& name) const { return fs::exists(path(name) / kMarker); }

fs::path Cache::get(const std::string& name, const Progress& progress,
                    const std::function<void(const fs::path&)>& fill) const {
  fs::path folder = path(name);
  if (has(name)) return folder;
  const Lock lock(path(name + ".lock"), progress);
  if (has(name)) return folder;
  fs::remove_all(folder);
  try {
    fill(folder);
    write_file(folder / kMarker, "");
  } catch (...) {
    std::error_code left_for_the_next_run;
    fs::remove_all(folder, left_for_the_next_run);
    throw;
  }
  return folder;
}

}  // namespace cli
