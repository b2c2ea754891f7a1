// Counts the launches and the bytes of one micro-batch of GPT-2 124M, under the stand-in:
//
//     step_traffic <rows> <tokens>
//
// It fails if the bytes are more than 1.5 times those of the ideal step that docs/cuda.md derives.
#include <dlfcn.h>

#include <cstdio>
#include <fstream>

#include "examples/gpt2/model.h"
#include "examples/lm/training.h"

namespace {

using namespace accrue;

constexpr std::int64_t kWidth = 768, kLayers = 12, kVocabulary = 50257, kPositions = 1024;

template <class Result>
Result ask_standin(const char* name) {
  const auto function = reinterpret_cast<Result (*)()>(dlsym(RTLD_DEFAULT, name));
  if (!function) throw std::runtime_error("it needs the stand-in in LD_LIBRARY_PATH");
  return function();
}

struct Traffic {
  static Traffic so_far() {
    return {ask_standin<long>("standin_operations"), ask_standin<long>("standin_bytes")};
  }

  long launches, bytes;
};

/// Of a window's second micro-batch, which adds to the sums.
Traffic measure(std::int64_t layers, std::int64_t vocabulary, std::int64_t rows,
                std::int64_t tokens) {
  const auto path = std::filesystem::temp_directory_path() / "accrue-step-traffic.json";
  std::ofstream(path) << R"({"n_head": 12, "n_embd": )" << kWidth << R"(, "n_layer": )" << layers
                      << R"(, "vocab_size": )" << vocabulary << R"(, "n_positions": )" << kPositions
                      << "}";
  const auto model = gpt2::make_model(lm::Config(path), dtype(kBFloat16).device("cuda:0"));
  std::filesystem::remove(path);
  Accumulator acc(model->parameters(), {.steps = 3});
  const auto micro_batch = [&](std::int64_t count, std::int64_t length) {
    const Tensor ids = randint(vocabulary, {count, length}, kInt64).to("cuda:0");
    const Traffic before = Traffic::so_far();
    acc.backward(lm::mean_loss(*model, {ids, ids}));
    const Traffic after = Traffic::so_far();
    return Traffic{after.launches - before.launches, after.bytes - before.bytes};
  };
  micro_batch(1, 2);
  return micro_batch(rows, tokens);
}

double ideal_bytes(std::int64_t tokens) {
  const std::int64_t parameters = (kLayers * (12 * kWidth + 13) + kVocabulary + 2) * kWidth;
  return static_cast<double>(12 * parameters +
                             tokens * (kLayers * 84 * 2 * kWidth + 6 * kVocabulary));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: step_traffic <rows> <tokens>");
  const std::int64_t rows = std::stoll(argv[1]), tokens = std::stoll(argv[2]);
  // The trial of the tensor cores, on their first use, needs real products.
  const Tensor head = ones({1, 1, 1, 64}, dtype(kBFloat16).device("cuda:0"));
  scaled_dot_product_attention(head, head, head);
  ask_standin<void>("standin_skip_products");

  // The layers are all alike, so one more of them stands for the other eleven.
  const Traffic whole = measure(1, kVocabulary, rows, tokens);
  const Traffic one = measure(1, 64, rows, tokens), two = measure(2, 64, rows, tokens);
  const auto bytes = static_cast<double>(whole.bytes + (kLayers - 1) * (two.bytes - one.bytes));
  const double ideal = ideal_bytes(rows * tokens);
  std::printf("%ld x %ld tokens: %ld launches, %.2f GB, %.2f times the ideal %.2f GB\n", rows,
              tokens, whole.launches + (kLayers - 1) * (two.launches - one.launches), bytes / 1e9,
              bytes / ideal, ideal / 1e9);
  return bytes <= 1.5 * ideal ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
