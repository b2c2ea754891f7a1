#include "bench/worker/layout.h"

#include <sys/mman.h>

#include <system_error>

namespace worker {

const char* short_name(accrue::ScalarType type) {
  constexpr const char* kNames[] = {"f16", "bf16", "f32", "f64"};
  return kNames[static_cast<int>(type) - static_cast<int>(accrue::kFloat16)];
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
      counts(arguments.numbers("counts")) {
  constexpr std::int64_t kGuard = 64;
  const auto place = [&](std::int64_t shift, std::int64_t size) {
    const std::int64_t start = (set_bytes + kGuard + alignment - 1) / alignment * alignment + shift;
    set_bytes = start + size;
    return start;
  };
  for (const std::int64_t count : counts) {
    total_count += count;
    sum_starts.push_back(place(0, count * sum_size()));
  }
  const std::int64_t shift = arguments.number("offset") * term_size();
  for (const std::int64_t count : counts) {
    term_starts.push_back(place(shift, term_extent(count) * term_size()));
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

Mapping::Mapping(int arena, std::int64_t bytes) : bytes_(bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, arena, 0);
  if (start == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot map " + std::to_string(bytes) + " bytes for the operands");
  }
  data_ = static_cast<std::byte*>(start);
}

Mapping::~Mapping() { munmap(data_, bytes_); }

}  // namespace worker
