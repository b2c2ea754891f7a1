// Where the operands of an accumulation lie in the arena, the memory that all workers share.
#pragma once

#include <accrue/dtype.h>

#include <cstddef>

#include "bench/worker/protocol.h"

namespace worker {

/// From 0 to 3, in the order below.
inline int floating_index(accrue::ScalarType type) {
  return static_cast<int>(type) - static_cast<int>(accrue::kFloat16);
}

/// "f16", "bf16", "f32" or "f64".
const char* short_name(accrue::ScalarType type);
std::optional<accrue::ScalarType> type_named(const std::string& name);

/// Calls `visit` with a value of that floating type.
template <class Visit>
auto with_type(accrue::ScalarType type, const Visit& visit) {
  if (type == accrue::kFloat16) return visit(accrue::Half());
  if (type == accrue::kBFloat16) return visit(accrue::BFloat16());
  return type == accrue::kFloat32 ? visit(0.0F) : visit(0.0);
}

/// One tensor's sums and terms.
struct Pair {
  void* sum;
  const void* term;
  std::int64_t count;
};
using Pairs = std::vector<Pair>;

/// A set of operands is all the sums, then all the terms, with guard bytes around each. Warm work
/// has one set. Cold work goes round many, so that each has left the caches when its turn comes.
struct Layout {
  /// "offset" and "sum-offset" are in elements. Each is one number, or one for each tensor.
  explicit Layout(const Arguments& arguments);

  accrue::ScalarType sum_type;
  accrue::ScalarType term_type;
  std::int64_t stride;  ///< Of the terms.
  std::int64_t sets;
  std::int64_t alignment;
  std::vector<std::int64_t> counts;

  std::int64_t total_count = 0;
  // In bytes, from the start of a set.
  std::vector<std::int64_t> sum_starts;
  std::vector<std::int64_t> term_starts;
  std::int64_t set_bytes = 0;
  /// How many sets lie from one step's to the next's: so many that no prefetcher runs on into it.
  std::int64_t leap;

  std::int64_t sum_size() const { return static_cast<std::int64_t>(elementSize(sum_type)); }
  std::int64_t term_size() const { return static_cast<std::int64_t>(elementSize(term_type)); }
  std::int64_t bytes() const { return sets * set_bytes; }
  /// How many elements lie from the first of `count` terms to the last.
  std::int64_t term_extent(std::int64_t count) const {
    return count == 0 ? 0 : (count - 1) * stride + 1;
  }

  Pairs pairs(std::byte* set) const;
  /// The members that were worked out, for a worker in another language.
  std::map<std::string, std::string> as_arguments() const;
};

/// An arena of `bytes`, mapped into this process. It is resized if need be.
class Mapping {
 public:
  Mapping(int arena, std::int64_t bytes);
  Mapping(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return data_; }

 private:
  std::byte* data_;
  std::int64_t bytes_;
};

}  // namespace worker
