// TensorDataset and MNIST.
#include <accrue/data/datasets.h>

#include <array>
#include <cstdint>

#include "runtime/core/check.h"
#include "runtime/support/files.h"

namespace accrue::data::datasets {
namespace {

Tensor sample_at(const char* op, const Tensor& samples, std::size_t index) {
  ACCRUE_CHECK(index < static_cast<std::size_t>(samples.size(0)), op, ": there is no sample ",
               index, " among ", samples.size(0), ".");
  return samples.select(0, static_cast<std::int64_t>(index));
}

/// Reads an IDX file of bytes, which must have these sizes. Its header is a magic number and then
/// the sizes, each in 32 big-endian bits.
Tensor read_idx(const std::string& path, IntArrayRef sizes) {
  const std::string op = "MNIST: " + path;
  const detail::InputFile file(op, path);
  const std::size_t header_bytes = 4 * (1 + sizes.size());
  ACCRUE_CHECK(file.size() >= header_bytes, op, ": it has ", file.size(),
               " bytes, which is too few for an IDX header.");
  const auto word = [&](std::size_t index) {
    std::array<std::uint8_t, 4> bytes{};
    file.read(bytes.data(), bytes.size(), 4 * index);
    std::int64_t value = 0;
    for (const std::uint8_t byte : bytes) value = value << 8 | byte;
    return value;
  };

  const std::int64_t magic = word(0), wanted = 0x800 + std::ssize(sizes);
  ACCRUE_CHECK(magic >> 16 != 0x1F8B, op, ": it is compressed. Unpack it with gunzip.");
  ACCRUE_CHECK(magic == wanted, op, ": its magic number is ", magic, ", but must be ", wanted, ".");
  std::vector<std::int64_t> found;
  for (std::size_t i = 1; i <= sizes.size(); ++i) found.push_back(word(i));
  ACCRUE_CHECK(sizes == found, op, ": its sizes are ", IntArrayRef(found), ", but must be ", sizes,
               ".");

  Tensor values = empty(sizes, kUInt8);
  const std::size_t bytes = values.numel();
  ACCRUE_CHECK(file.size() >= header_bytes + bytes, op, ": it is cut short, with ", file.size(),
               " of ", header_bytes + bytes, " bytes.");
  file.read(values.data_ptr(), bytes, header_bytes);
  return values;
}

}  // namespace

TensorExample TensorDataset::get(std::size_t index) {
  return sample_at("TensorDataset", tensor, index);
}

std::optional<std::size_t> TensorDataset::size() const { return tensor.size(0); }

void MNIST::read(std::string_view root, Mode mode) {
  is_train_ = mode == Mode::kTrain;
  const std::int64_t count = is_train_ ? 60000 : 10000;
  std::string prefix(root);
  if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
  prefix += is_train_ ? "train" : "t10k";
  const Tensor pixels = read_idx(prefix + "-images-idx3-ubyte", {count, 28, 28});
  targets_ = read_idx(prefix + "-labels-idx1-ubyte", count).to(kInt64);
  images_ = pixels.unsqueeze(1).to(kFloat32).div_(255);
}

Example<> MNIST::get(std::size_t index) {
  return {sample_at("MNIST", images_, index), sample_at("MNIST", targets_, index)};
}

std::optional<std::size_t> MNIST::size() const { return images_.size(0); }

}  // namespace accrue::data::datasets
