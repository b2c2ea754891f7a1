#include "bench/plan/tensor_lists.h"

#include <accrue/safetensors.h>

#include <cmath>
#include <numeric>

#include "bench/driver/quantities.h"

namespace cli::bench {
namespace {

/// A normalisation's scale and shift.
void add_norm(TensorList& list, std::int64_t width) {
  list.add(width);
  list.add(width);
}

/// The smallest GPT-2, whose output layer shares the token embedding.
TensorList gpt2() {
  constexpr std::int64_t kWidth = 768, kLayers = 12;
  TensorList list{"gpt2"};
  const auto linear = [&](std::int64_t inputs, std::int64_t outputs) {
    list.add(outputs, inputs);
    list.add(outputs);
  };
  list.add(50257, kWidth);
  list.add(1024, kWidth);
  for (int layer = 0; layer < kLayers; ++layer) {
    add_norm(list, kWidth);
    linear(kWidth, 3 * kWidth);
    linear(kWidth, kWidth);
    add_norm(list, kWidth);
    linear(kWidth, 4 * kWidth);
    linear(4 * kWidth, kWidth);
  }
  add_norm(list, kWidth);
  return list;
}

TensorList resnet50() {
  TensorList list{"resnet50"};
  const auto convolution = [&](std::int64_t inputs, std::int64_t outputs, std::int64_t side) {
    list.add(outputs, inputs * side * side);
    add_norm(list, outputs);
  };
  std::int64_t channels = 64, narrow = 64;
  convolution(3, channels, 7);
  for (const int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block) {
      convolution(channels, narrow, 1);
      convolution(narrow, narrow, 3);
      convolution(narrow, 4 * narrow, 1);
      if (block == 0) convolution(channels, 4 * narrow, 1);
      channels = 4 * narrow;
    }
    narrow *= 2;
  }
  list.add(1000, channels);
  list.add(1000);
  return list;
}

TensorList from_file(const fs::path& path) {
  if (!fs::exists(path)) {
    throw std::runtime_error(
        "--tensors takes a count, gpt2, resnet50 or a safetensors file, but "
        "there is no file " +
        in_quotes(path));
  }
  const accrue::safetensors::File file(path.string());
  TensorList list{path.lexically_normal()};
  for (const std::string_view name : file.names()) {
    const accrue::IntArrayRef sizes = file.sizes(name);
    const std::int64_t count =
        std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
    const std::int64_t rows = sizes.empty() ? 1 : sizes[0];
    if (count > 0) list.add(rows, count / rows);
  }
  if (list.counts.empty()) {
    throw std::runtime_error("--tensors: " + in_quotes(path) + " holds no tensor with an element");
  }
  return list;
}

}  // namespace

double TensorList::total() const { return std::accumulate(counts.begin(), counts.end(), 0.0); }

TensorList equal_tensors(std::int64_t tensors, std::int64_t count) {
  auto width = static_cast<std::int64_t>(std::sqrt(count));
  while (count % width != 0) --width;
  TensorList list{std::to_string(tensors) + "x" + format_size(count)};
  for (std::int64_t i = 0; i < tensors; ++i) list.add(count / width, width);
  return list;
}

TensorList model_tensors(const std::string& name) {
  if (name == "gpt2") return gpt2();
  return name == "resnet50" ? resnet50() : from_file(name);
}

}  // namespace cli::bench
