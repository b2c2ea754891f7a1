// The bytes that a strided view covers, and whether two views share any.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <tuple>
#include <vector>

namespace accrue::compat::detail {

/// A run of contiguous bytes, repeated along each of several dimensions.
class Footprint {
 public:
  Footprint() = default;
  Footprint(std::int64_t begin, std::int64_t bytes) : begin_(begin), run_(bytes) {}

  /// `offset` and `strides` count elements, and are not negative.
  template <class Sizes>
  Footprint(std::int64_t offset, std::int64_t item_size, const Sizes& sizes, const Sizes& strides)
      : Footprint(offset * item_size, item_size) {
    std::vector<Dimension> all;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] == 0) {
        run_ = 0;
        return;
      }
      if (sizes[i] > 1) all.push_back({strides[i] * item_size, sizes[i], 0});
    }
    std::sort(all.begin(), all.end());
    for (const Dimension& each : all) {
      if (dimensions_.empty() && each.stride <= run_) {
        run_ += (each.count - 1) * each.stride;
      } else {
        dimensions_.push_back({each.stride, each.count, span()});
      }
    }
  }

  std::int64_t begin() const { return begin_; }
  std::int64_t end() const { return begin_ + span(); }
  /// The distance from the first byte to just after the last.
  std::int64_t span() const { return whole().span(); }
  bool is_contiguous() const { return dimensions_.empty(); }
  void shift(std::int64_t bytes) { begin_ += bytes; }

  /// Exact. At worst it takes time in proportion to the number of runs.
  bool overlaps(const Footprint& other) const {
    return run_ > 0 && other.run_ > 0 && !interleaves(other) && overlap(whole(), other.whole());
  }

  /// By `begin` first.
  bool operator<(const Footprint& other) const {
    return std::tie(begin_, run_, dimensions_) <
           std::tie(other.begin_, other.run_, other.dimensions_);
  }

 private:
  struct Dimension {
    std::int64_t stride;
    std::int64_t count;
    std::int64_t inner_span;  ///< Of each thing that it repeats.

    bool operator<(const Dimension& other) const {
      return std::tie(stride, count) < std::tie(other.stride, other.count);
    }
  };

  /// The innermost `rank` dimensions of a footprint, with only `count` steps of the outer one.
  struct Part {
    const Footprint* of;
    std::int64_t begin;
    std::size_t rank;
    std::int64_t count;

    const Dimension& outer() const { return of->dimensions_[rank - 1]; }
    std::int64_t span() const {
      return rank == 0 ? of->run_ : (count - 1) * outer().stride + outer().inner_span;
    }
    Part steps(std::int64_t first, std::int64_t number) const {
      const std::int64_t start = begin + first * outer().stride;
      return number == 1 ? of->part(start, rank - 1) : Part{of, start, rank, number};
    }
  };

  Part part(std::int64_t begin, std::size_t rank) const {
    return {this, begin, rank, rank == 0 ? 1 : dimensions_[rank - 1].count};
  }
  Part whole() const { return part(begin_, dimensions_.size()); }

  /// Whether the two keep to different parts of a common period, as columns of one matrix do.
  bool interleaves(const Footprint& other) const {
    std::int64_t period = 0;
    for (const Dimension& each : dimensions_) period = std::gcd(period, each.stride);
    for (const Dimension& each : other.dimensions_) period = std::gcd(period, each.stride);
    if (period == 0) return false;
    const std::int64_t shift = ((other.begin_ - begin_) % period + period) % period;
    return run_ <= shift && shift + other.run_ <= period;
  }

  /// Halves the longer part until the two lie apart, or both are single runs.
  static bool overlap(Part a, Part b) {
    if (a.begin + a.span() <= b.begin || b.begin + b.span() <= a.begin) return false;
    if (a.rank == 0 && b.rank == 0) return true;
    if (a.rank == 0 || (b.rank > 0 && b.span() > a.span())) std::swap(a, b);
    const std::int64_t half = a.count / 2;
    return overlap(a.steps(0, half), b) || overlap(a.steps(half, a.count - half), b);
  }

  std::int64_t begin_ = 0;
  std::int64_t run_ = 0;
  std::vector<Dimension> dimensions_;  ///< Innermost first.
};

}  // namespace accrue::compat::detail
