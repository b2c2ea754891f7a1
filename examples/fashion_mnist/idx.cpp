// An IDX file is two zero bytes, a type, a rank, one big-endian 32-bit size per dimension, and
// data.
#include "examples/fashion_mnist/idx.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>
#include <memory>

namespace fashion_mnist {
namespace {

constexpr uint8_t kUnsignedByteType = 0x08;
constexpr uint8_t kLastType = 0x0E;
constexpr int64_t kChunkBytes = 1 << 20;

// zlib passes a file that is not gzipped through unchanged.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : path_(path), file_(gzopen(path.c_str(), "rb"), &gzclose) {
    if (!file_) fail_with_errno();
  }

  // Returns fewer than `count` bytes only at the end of the file.
  std::vector<uint8_t> read_up_to(int64_t count) {
    std::vector<uint8_t> bytes;
    while (std::ssize(bytes) < count) {
      const int64_t had = std::ssize(bytes);
      const int64_t wanted = std::min(kChunkBytes, count - had);
      bytes.resize(had + wanted);
      const int got = gzread(file_.get(), bytes.data() + had, static_cast<unsigned>(wanted));
      check_stream();
      bytes.resize(had + got);
      if (got < wanted) break;
    }
    return bytes;
  }

  std::vector<uint8_t> read_header(int64_t count) {
    std::vector<uint8_t> bytes = read_up_to(count);
    if (std::ssize(bytes) == count) return bytes;
    if (gztell(file_.get()) > 0) fail("the file is cut off in its header");
    // From 1.3.2, zlib reports no error for a stream that is corrupt before its first byte.
    fail(gzdirect(file_.get()) ? "the file is empty" : "the gzip stream is corrupt or empty");
  }

  // Reaching the end is also what makes zlib verify its checksum.
  int64_t skip_to_end() {
    int64_t skipped = 0;
    while (const int64_t got = std::ssize(read_up_to(kChunkBytes))) skipped += got;
    return skipped;
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw DataError(path_, cause, kHowToGetTheData);
  }

 private:
  void check_stream() const {
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) fail_with_errno();
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_BUF_ERROR) fail("the gzip stream is cut off");
    if (status != Z_OK) fail("the gzip stream is corrupt");
  }

  [[noreturn]] void fail_with_errno() const {
    const std::string reason = std::strerror(errno);
    throw DataError(path_, "cannot read it: " + reason,
                    "Check that it is a file which this user may read.");
  }

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

std::vector<int64_t> read_sizes(Reader& reader) {
  const std::vector<uint8_t> magic = reader.read_header(4);
  const uint8_t type = magic[2];
  const uint8_t rank = magic[3];
  if (magic[0] != 0 || magic[1] != 0 || type < kUnsignedByteType || type > kLastType || rank == 0) {
    reader.fail("this is not an IDX file, plain or gzipped");
  }
  if (type != kUnsignedByteType) {
    reader.fail("it holds IDX type " + std::to_string(type) + ", not unsigned bytes (type 8)");
  }
  std::vector<int64_t> sizes(rank);
  for (int64_t& size : sizes) {
    for (const uint8_t byte : reader.read_header(4)) size = size * 256 + byte;
  }
  return sizes;
}

}  // namespace

IdxArray read_idx(const std::filesystem::path& path) {
  Reader reader(path);
  IdxArray array{.sizes = read_sizes(reader)};
  const std::string promise = "its header promises " + describe_sizes(array.sizes) + " bytes";

  int64_t count = 1;
  for (const int64_t size : array.sizes) {
    if (size != 0 && count > std::numeric_limits<int64_t>::max() / size) {
      reader.fail(promise + ", more than any file holds, so the header is corrupt");
    }
    count *= size;
  }

  array.values = reader.read_up_to(count);
  const int64_t found = std::ssize(array.values) + reader.skip_to_end();
  if (found != count) {
    reader.fail(promise + " but " + std::to_string(found) + " follow, so " +
                (found < count ? "the file is cut off" : "something was appended") +
                " or the header is wrong");
  }
  return array;
}

std::string describe_sizes(const std::vector<int64_t>& sizes) {
  std::string text;
  for (const int64_t size : sizes) {
    if (!text.empty()) text += " x ";
    text += std::to_string(size);
  }
  return text;
}

}  // namespace fashion_mnist
