#include "runtime/support/files.h"

#include <accrue/error.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

namespace accrue::detail {
namespace {

[[noreturn]] void fail_call(const std::string& op, const char* action,
                            const std::string& object = {}) {
  const std::string cause = std::generic_category().message(errno);
  throw Error(op + ": cannot " + action + object + ": " + cause + ".");
}

template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

Descriptor open_path(const std::string& path, int flags) {
  return Descriptor(uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); }));
}

/// Renaming over a link would replace the link, and not the file that it names.
std::string follow_links(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  for (int i = 0; i < kMostLinks; ++i) {
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

}  // namespace

std::string checked_path(const std::string& op, std::string_view path) {
  if (path.empty()) throw Error(op + ": the path is empty.");
  if (path.find('\0') != path.npos) {
    throw Error(op.substr(0, op.find('\0')) + ": the path holds a null character.");
  }
  return std::string(path);
}

Descriptor::~Descriptor() {
  if (value_ >= 0) ::close(value_);
}

InputFile::InputFile(std::string op, std::string_view path) : op_(std::move(op)) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  file_ = open_path(checked_path(op_, path), O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (file_.get() < 0 || ::fstat(file_.get(), &status) != 0) fail_call(op_, "open it");
  if (!S_ISREG(status.st_mode)) throw Error(op_ + ": it is not a regular file.");
  size_ = status.st_size;
}

void InputFile::read(void* data, std::size_t bytes, std::uint64_t offset) const {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = uninterrupted([&] {
      return ::pread(file_.get(), static_cast<char*>(data) + done, bytes - done, offset + done);
    });
    if (count < 0) fail_call(op_, "read it");
    if (count == 0) {
      throw Error(op_ + ": it had " + std::to_string(size_) +
                  " bytes when opened, but now has no byte " + std::to_string(offset + done) + ".");
    }
    done += count;
  }
}

AtomicFile::AtomicFile(std::string op, std::string_view path)
    : op_(std::move(op)),
      path_(follow_links(checked_path(op_, path))),
      partial_(path_ + ".partial") {
  struct stat old {};
  const bool replaces = ::lstat(path_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) throw Error(op_ + ": it is not a regular file.");
  open_partial();
  // A private file stays private. Some file systems have no modes, so failure is no error.
  if (replaces) ::fchmod(file_.get(), (old.st_mode & 0777) | S_IWUSR);
  if (::ftruncate(file_.get(), 0) != 0) fail_call(op_, "truncate ", partial_);
}

void AtomicFile::open_partial() {
  while (true) {
    file_ = open_path(partial_, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
    if (file_.get() < 0) fail_call(op_, "create ", partial_);
    // Some cluster file systems have no locks. One saver at a time is still safe there.
    if (uninterrupted([&] { return ::flock(file_.get(), LOCK_EX); }) != 0) return;

    // The saver that had the lock may have renamed or removed this file.
    struct stat held {};
    struct stat named {};
    if (::fstat(file_.get(), &held) != 0) fail_call(op_, "examine ", partial_);
    if (::stat(partial_.c_str(), &named) == 0) {
      if (named.st_ino == held.st_ino) return;
    } else if (errno != ENOENT) {
      fail_call(op_, "examine ", partial_);
    }
  }
}

AtomicFile::~AtomicFile() {
  if (!renamed_) ::unlink(partial_.c_str());
  // Closing is not enough if a child was forked meanwhile.
  ::flock(file_.get(), LOCK_UN);
}

void AtomicFile::write(const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = uninterrupted(
        [&] { return ::write(file_.get(), static_cast<const char*>(data) + done, bytes - done); });
    if (count < 0) fail_call(op_, "write ", partial_);
    done += count;
  }
}

void AtomicFile::commit() {
  if (uninterrupted([&] { return ::fsync(file_.get()); }) != 0) fail_call(op_, "sync ", partial_);
  if (::rename(partial_.c_str(), path_.c_str()) != 0) fail_call(op_, "rename ", partial_);
  renamed_ = true;

  // The new name is on disk only once its folder is. EINVAL means that folders cannot be synced.
  const std::string name = std::filesystem::path(path_).parent_path() / ".";
  const Descriptor folder = open_path(name, O_RDONLY | O_DIRECTORY);
  if (folder.get() < 0 ||
      (uninterrupted([&] { return ::fsync(folder.get()); }) != 0 && errno != EINVAL)) {
    fail_call(op_, "sync the folder of the new file");
  }
}

}  // namespace accrue::detail
