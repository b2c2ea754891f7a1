// The work that is measured, described without either library's types. Nothing here holds a
// std::string, because some builds of libtorch use another string ABI than Google Benchmark.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace bench {

struct Job {
  // One repeatable unit of work.
  std::function<void()> step;
  // The float32 results so far, valid until the next call. Inputs are the same in every build.
  std::function<std::vector<std::span<const float>>()> results;
};

// Makes the job of a family, such as "mlp", from its arguments, such as {8, 784, 256, 128, 10}.
// Throws std::invalid_argument if either is wrong.
Job make_job(const char* family, const std::vector<int64_t>& arguments);

void set_threads(int threads);

// The library's version or instruction set.
const char* library_description();

}  // namespace bench
