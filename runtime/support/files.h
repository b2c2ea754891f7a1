// Reading a file at any offset, and replacing one atomically. `op` starts each error's message.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace accrue::detail {

/// `path`, which must not be empty or hold a null character.
std::string checked_path(const std::string& op, std::string_view path);

class Descriptor {
 public:
  explicit Descriptor(int value = -1) : value_(value) {}
  Descriptor(Descriptor&& other) noexcept : value_(std::exchange(other.value_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Descriptor();

  int get() const { return value_; }

 private:
  int value_;
};

class InputFile {
 public:
  InputFile(std::string op, std::string_view path);

  std::uint64_t size() const { return size_; }
  void read(void* data, std::size_t bytes, std::uint64_t offset) const;

 private:
  std::string op_;
  Descriptor file_;
  std::uint64_t size_ = 0;
};

/// Writes to `<path>.partial`, which `commit` renames. The name is fixed so that each save clears
/// up after one that was killed, and a lock makes savers of one path take turns.
class AtomicFile {
 public:
  AtomicFile(std::string op, std::string_view path);
  ~AtomicFile();

  void write(const void* data, std::size_t bytes);
  void commit();

 private:
  void open_partial();

  std::string op_;
  std::string path_;
  std::string partial_;
  Descriptor file_;
  bool renamed_ = false;
};

}  // namespace accrue::detail
