#include "runtime/core/shape.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/api.h"

namespace accrue::detail {
namespace {

/// Leaves room to turn any count of elements into bytes, and to round those up.
constexpr std::int64_t kMostElements = INT64_MAX / 16;

/// The dimensions from the smallest stride to the largest; of equals, the last comes first.
Shape inner_to_outer(IntArrayRef strides) {
  Shape order;
  for (std::size_t d = strides.size(); d-- > 0;) {
    std::size_t place = order.size();
    while (place > 0 && strides[order[place - 1]] > strides[d]) --place;
    order.insert(place, static_cast<std::int64_t>(d));
  }
  return order;
}

/// The stride of `operand` once it is broadcast to `sizes`.
std::int64_t stride_within(IntArrayRef sizes, const Geometry& operand, std::size_t dim) {
  const std::size_t lead = sizes.size() - operand.sizes.size();
  return dim >= lead && operand.sizes[dim - lead] == sizes[dim] ? operand.strides[dim - lead] : 0;
}

/// Whether dimension `a` lies outside `b` in memory, if any operand says.
std::optional<bool> lies_outside(IntArrayRef sizes, std::span<const Geometry> operands,
                                 std::size_t a, std::size_t b) {
  for (const Geometry& operand : operands) {
    const std::int64_t first = stride_within(sizes, operand, a);
    const std::int64_t second = stride_within(sizes, operand, b);
    if (first == 0 || second == 0) continue;
    if (first != second) return first > second;
    if (sizes[a] > sizes[b]) return true;
  }
  return std::nullopt;
}

bool has_repeated_offset(IntArrayRef sizes, IntArrayRef strides) {
  std::vector<std::int64_t> offsets{0};
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    const std::size_t known = offsets.size();
    for (std::int64_t i = 1; i < sizes[d]; ++i) {
      for (std::size_t j = 0; j < known; ++j) offsets.push_back(offsets[j] + i * strides[d]);
    }
  }
  std::sort(offsets.begin(), offsets.end());
  return std::adjacent_find(offsets.begin(), offsets.end()) != offsets.end();
}

}  // namespace

std::int64_t checked_count(const char* op, IntArrayRef sizes) {
  ACCRUE_CHECK(sizes.size() <= kernel::kMaxRank, op, ": shape ", sizes, " has ", sizes.size(),
               " dimensions, and the most is ", kernel::kMaxRank, ".");
  // Strides ignore empty dimensions, so the other sizes must fit even if there are no elements.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t size : sizes) {
    ACCRUE_CHECK(size >= 0, op, ": shape ", sizes, " has a negative size.");
    empty |= size == 0;
    ACCRUE_CHECK(size == 0 || !__builtin_mul_overflow(count, size, &count), op,
                 ": the size of shape ", sizes, " overflows 64 bits.");
  }
  return empty ? 0 : count;
}

std::int64_t product(IntArrayRef sizes) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) count *= size;
  return count;
}

std::int64_t checked_extent(const char* op, IntArrayRef sizes, IntArrayRef strides) {
  ACCRUE_CHECK(sizes.size() == strides.size(), op, ": shape ", sizes, " and strides ", strides,
               " differ in length.");
  const std::int64_t count = checked_count(op, sizes);
  std::int64_t extent = 1;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    ACCRUE_CHECK(strides[d] >= 0, op, ": strides ", strides, " include a negative one.");
    std::int64_t reach = 0;
    ACCRUE_CHECK(
        strides[d] <= kMostElements &&
            !__builtin_mul_overflow(std::max<std::int64_t>(sizes[d] - 1, 0), strides[d], &reach) &&
            reach <= kMostElements - extent,
        op, ": shape ", sizes, " with strides ", strides, " overflows 64 bits.");
    extent += reach;
  }
  return count == 0 ? 0 : extent;
}

Shape contiguous_strides(IntArrayRef sizes) {
  Shape strides(sizes.size());
  std::int64_t step = 1;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    strides[d] = step;
    step *= std::max<std::int64_t>(sizes[d], 1);
  }
  return strides;
}

Shape dense_strides_like(IntArrayRef sizes, IntArrayRef strides) {
  if (is_dense(sizes, strides) && product(sizes) > 0) return to_shape(strides);
  const Geometry only[] = {{sizes, strides}};
  return dense_strides_like(sizes, only);
}

Shape dense_strides_like(IntArrayRef sizes, std::span<const Geometry> operands) {
  // The order is partial, so the manner of sorting matters; this one gives PyTorch's strides.
  Shape order;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    std::size_t place = order.size();
    order.push_back(static_cast<std::int64_t>(d));
    for (std::size_t inner = place; inner-- > 0;) {
      const std::optional<bool> outside = lies_outside(sizes, operands, order[inner], d);
      if (!outside) continue;
      if (!*outside) break;
      std::swap(order[inner], order[std::exchange(place, inner)]);
    }
  }
  Shape result(sizes.size());
  std::int64_t step = 1;
  for (const std::int64_t d : order) {
    result[d] = step;
    step *= std::max<std::int64_t>(sizes[d], 1);
  }
  return result;
}

bool is_row_major(IntArrayRef sizes, IntArrayRef strides) {
  std::int64_t step = 1;
  bool in_order = true;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    in_order &= sizes[d] == 1 || strides[d] == step;
    step *= sizes[d];
  }
  return in_order || step == 0;
}

bool is_dense(IntArrayRef sizes, IntArrayRef strides) {
  if (is_row_major(sizes, strides)) return true;
  std::int64_t step = 1;
  for (const std::int64_t d : inner_to_outer(strides)) {
    if (sizes[d] != 1 && strides[d] != step) return false;
    step *= sizes[d];
  }
  return true;
}

bool overlaps_itself(IntArrayRef sizes, IntArrayRef strides) {
  if (product(sizes) == 0) return false;
  std::int64_t reach = 0;
  bool nested = true;
  for (const std::int64_t d : inner_to_outer(strides)) {
    if (sizes[d] == 1) continue;
    if (strides[d] == 0) return true;
    nested &= strides[d] > reach;
    reach += (sizes[d] - 1) * strides[d];
  }
  // Only strides chosen by hand interleave their dimensions, so the slow test is rare.
  return !nested && (product(sizes) > reach + 1 || has_repeated_offset(sizes, strides));
}

bool same_layout(IntArrayRef sizes, IntArrayRef a, IntArrayRef b) {
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] != 1 && a[d] != b[d]) return product(sizes) == 0;
  }
  return true;
}

bool broadcasts_to(IntArrayRef sizes, IntArrayRef target) {
  if (sizes.size() > target.size()) return false;
  const std::size_t lead = target.size() - sizes.size();
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] != 1 && sizes[d] != target[lead + d]) return false;
  }
  return true;
}

Shape broadcast_sizes(const char* op, IntArrayRef a, IntArrayRef b) {
  const IntArrayRef shorter = a.size() < b.size() ? a : b;
  Shape result = to_shape(a.size() < b.size() ? b : a);
  const std::size_t lead = result.size() - shorter.size();
  for (std::size_t d = 0; d < shorter.size(); ++d) {
    std::int64_t& size = result[lead + d];
    ACCRUE_CHECK(size == shorter[d] || size == 1 || shorter[d] == 1, op, ": shapes ", a, " and ", b,
                 " do not broadcast: they differ in dimension ", lead + d,
                 ", and neither size is 1.");
    if (size == 1) size = shorter[d];
  }
  return result;
}

std::optional<Shape> view_strides(IntArrayRef sizes, IntArrayRef strides, IntArrayRef target) {
  if (is_row_major(sizes, strides)) return contiguous_strides(target);
  // From the innermost out, deal the source's elements to the target's dimensions. `left` evenly
  // spaced elements, `step` apart, are in hand; a source dimension may join them only if it
  // continues that spacing.
  Shape result(target.size());
  std::size_t next = sizes.size();
  std::int64_t left = 1;
  std::int64_t step = 1;
  for (std::size_t d = target.size(); d-- > 0;) {
    while (left % target[d] != 0) {
      --next;
      if (sizes[next] == 1) continue;
      if (left == 1) step = strides[next];
      if (strides[next] != step * left) return std::nullopt;
      left *= sizes[next];
    }
    result[d] = step;
    left /= target[d];
    step *= target[d];
  }
  return result;
}

}  // namespace accrue::detail
