#include "bench/worker/layout.h"

#include <sys/mman.h>
#include <unistd.h>

#include <numeric>
#include <system_error>

namespace worker {

const char* short_name(accrue::ScalarType type) {
  constexpr const char* kNames[] = {"f16", "bf16", "f32", "f64"};
  return kNames[floating_index(type)];
}

std::optional<accrue::ScalarType> type_named(const std::string& name) {
  for (const auto type :
       {accrue::kFloat16, accrue::kBFloat16, accrue::kFloat32, accrue::kFloat64}) {
    if (name == short_name(type) || name == toString(type)) return type;
  }
  return std::nullopt;
}

Layout::Layout(const Arguments& arguments)
    : sum_type(type_named(arguments.text("sum")).value()),
      term_type(type_named(arguments.text("term")).value()),
      stride(arguments.number("stride")),
      sets(arguments.number("sets")),
      alignment(arguments.text("device") == "cpu" ? 64 : 512),
      counts(arguments.numbers("counts")),
      leap(sets * 5 / 8 + 1) {
  while (std::gcd(leap, sets) != 1) ++leap;
  constexpr std::int64_t kGuard = 64;
  const auto place = [&](std::int64_t shift, std::int64_t size) {
    const std::int64_t start = (set_bytes + kGuard + alignment - 1) / alignment * alignment + shift;
    set_bytes = start + size;
    return start;
  };
  const auto sum_offsets = arguments.numbers("sum-offset"), offsets = arguments.numbers("offset");
  for (std::size_t i = 0; i < counts.size(); ++i) {
    total_count += counts[i];
    sum_starts.push_back(
        place(sum_offsets[i % sum_offsets.size()] * sum_size(), counts[i] * sum_size()));
  }
  for (std::size_t i = 0; i < counts.size(); ++i) {
    term_starts.push_back(
        place(offsets[i % offsets.size()] * term_size(), term_extent(counts[i]) * term_size()));
  }
  place(0, 0);
}

Pairs Layout::pairs(std::byte* set) const {
  Pairs result(counts.size());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    result[i] = {set + sum_starts[i], set + term_starts[i], counts[i]};
  }
  return result;
}

std::map<std::string, std::string> Layout::as_arguments() const {
  return {{"sum-starts", to_text(sum_starts)},
          {"term-starts", to_text(term_starts)},
          {"set-bytes", std::to_string(set_bytes)},
          {"leap", std::to_string(leap)}};
}

Mapping::Mapping(int arena, std::int64_t bytes) : bytes_(bytes) {
  void* start = MAP_FAILED;
  if (lseek(arena, 0, SEEK_END) == bytes || ftruncate(arena, bytes) == 0)
    start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, arena, 0);
  if (start == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot map " + std::to_string(bytes) + " bytes for the operands");
  }
  data_ = static_cast<std::byte*>(start);
}

Mapping::~Mapping() { munmap(data_, bytes_); }

}  // namespace worker
