// Scan and ArgSort. A line belongs to one thread.
#include "kernels/families/lines.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/family.h"
#include "kernels/cpu/tasks.h"
#include "kernels/functors/indexing.h"

namespace accrue::detail::kernel::cpu {
namespace {

/// How many neighbouring lines are scanned together.
constexpr std::int64_t kScanWidth = 256;

/// `advance(value, offset)` gives the value at an offset from the one before it.
template <class T, class Wide, class Advance>
void scan_lines(const Call& call, const T* starts, const Advance& advance) {
  const Operand& result = call.writes[0];
  T* const out = static_cast<T*>(result.data);
  const std::int64_t length = result.sizes[1];
  const std::int64_t inner = result.sizes[2];
  const bool reverse = call.params.as<ScanParams>().reverse;
  const auto scan_block = [&](std::int64_t at, auto width) {
    Wide values[kScanWidth];
    for (std::int64_t k = 0; k < width; ++k) values[k] = out[at + k] = starts[at + k];
    for (std::int64_t i = 1; i < length; ++i) {
      at += reverse ? -inner : inner;
      for (std::int64_t k = 0; k < width; ++k) {
        out[at + k] = static_cast<T>(values[k] = advance(values[k], at + k));
      }
    }
  };
  const std::int64_t blocks = ceil_div(inner, kScanWidth);
  parallel_for(result.sizes[0] * blocks, items_per_tile(length * std::min(inner, kScanWidth)),
               [&](std::int64_t begin, std::int64_t end) {
                 for (; begin < end; ++begin) {
                   const std::int64_t column = begin % blocks * kScanWidth;
                   const std::int64_t row = begin / blocks * length + (reverse ? length - 1 : 0);
                   if (inner == 1) {
                     scan_block(row, std::integral_constant<std::int64_t, 1>());
                   } else {
                     scan_block(row * inner + column, std::min(kScanWidth, inner - column));
                   }
                 }
               });
}

template <class T, class Wide>
void scan_as(const Call& call) {
  const T* const factors = static_cast<const T*>(call.reads[0].data);
  const T* const terms = static_cast<const T*>(call.reads[1].data);
  if (!factors) {
    scan_lines<T, Wide>(call, terms, [=](Wide sum, std::int64_t i) { return sum + terms[i]; });
  } else {
    scan_lines<T, Wide>(call, terms ? terms : factors, [=](Wide value, std::int64_t i) {
      return terms ? factors[i] * value + terms[i] : factors[i] * value;
    });
  }
}

Status scan(const Call& call) noexcept {
  if (call.writes[0].count == 0) return {};
  switch (call.writes[0].dtype) {
    case kFloat32: scan_as<float, double>(call); return {};
    case kFloat64: scan_as<double, double>(call); return {};
    case kInt64: scan_as<std::uint64_t, std::uint64_t>(call); return {};
    default: return {Status::Unsupported};
  }
}

/// No two are equal, so any sort of them is stable.
struct Ranked {
  bool operator<(const Ranked& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }

  std::uint64_t key;
  std::int64_t position;
};

/// Puts the least `count` first, in order.
void sort_first(std::span<Ranked> line, std::int64_t count) {
  const auto middle = line.begin() + count;
  // A small heap rejects most elements with one comparison.
  if (count * 64 <= std::ssize(line)) return std::partial_sort(line.begin(), middle, line.end());
  std::nth_element(line.begin(), middle, line.end());
  std::sort(line.begin(), middle);
}

Status arg_sort(const Call& call) noexcept {
  const Operand& out = call.writes[0];
  const Operand& in = call.reads[0];
  if (out.count == 0) return {};
  const std::int64_t length = in.sizes[1];
  const std::int64_t kept = out.sizes[1];
  const std::int64_t inner = in.sizes[2];
  const bool descending = call.params.as<SortParams>().descending;
  const auto sort_line = [&](std::int64_t outer, std::int64_t column, Ranked* line) {
    with_type(in.dtype, [&]<class T>(T) {
      using Wide = std::conditional_t<sizeof(T) >= 4, T, float>;
      const T* const from = static_cast<const T*>(in.data) + outer * length * inner + column;
      for (std::int64_t i = 0; i < length; ++i) {
        line[i] = {sort_key(static_cast<Wide>(from[i * inner]), descending), i};
      }
    });
    sort_first({line, line + length}, kept);
    std::int64_t* const to = static_cast<std::int64_t*>(out.data) + outer * kept * inner + column;
    for (std::int64_t i = 0; i < kept; ++i) to[i * inner] = line[i].position;
  };
  return parallel_for_with_room<Ranked>(in.sizes[0] * inner, items_per_tile(16 * length), length,
                                        [&](std::int64_t begin, std::int64_t end, Ranked* room) {
                                          for (; begin < end; ++begin)
                                            sort_line(begin / inner, begin % inner, room);
                                        });
}

}  // namespace

void add_lines(Tier /*tier*/, Table& table) {
  table[Op::Scan] = scan;
  table[Op::ArgSort] = arg_sort;
}

}  // namespace accrue::detail::kernel::cpu
