// Checks the arrays that a caller of <accrue/kernels.h> describes, and makes a kernel's call of
// them.
#pragma once

#include <accrue/kernels.h>

#include <cstdint>
#include <vector>

#include "kernels/per_thread.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/list_overlap.h"

namespace accrue::detail {

using kernels::Span;
using kernels::Spans;

/// More elements than this cannot be counted in bytes.
inline constexpr std::int64_t kMostElements = INT64_MAX / sizeof(double);

/// An element of one of a call's lists, for messages.
struct Position {
  const char* list;
  std::size_t index;

  friend std::ostream& operator<<(std::ostream& out, Position at) {
    return out << at.list << '[' << at.index << ']';
  }
};

inline std::uintptr_t address(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

inline bool is_usable(const void* data, ScalarType type) {
  return data != nullptr && (address(data) & (elementSize(type) - 1)) == 0;
}

inline Operand contiguous_operand(const void* data, ScalarType type, std::int64_t count) {
  Operand result;
  result.data = const_cast<void*>(data);
  result.count = count;
  result.dtype = type;
  result.kind = Operand::Kind::Contiguous;
  return result;
}

struct SpanAccess {
  static IntArrayRef sizes(const Span& span) { return span.sizes_; }

  /// Whether the two are 1-D and exactly what `known` says.
  static bool are(const Span& sum, const Span& term, const kernel::FlatSum& known) {
    const auto is = [&](const Span& span, const void* data, ScalarType type) {
      return span.data_ == data && span.type_ == type;
    };
    if (!sum.writable_ || !is(sum, known.sum, known.sum_type) || sum.row_ != known.count ||
        !is(term, known.term, known.term_type))
      return false;
    if (known.term_stride == 1) [[likely]]
      return term.row_ == known.count;
    return is_1d(term) && term.sizes_[0] == known.count && term.strides_[0] == known.term_stride;
  }

  static bool is_row(const Span& span) { return span.row_ >= 0; }
  static bool is_1d(const Span& span) {
    return span.sizes_.size() == 1 && span.strides_.size() == 1;
  }

  static kernel::FlatSum flat(const Span& sum, const Span& term) {
    return {const_cast<void*>(sum.data_),         term.data_, sum.row_,
            sum.row_ <= 1 ? 1 : term.strides_[0], sum.type_,  term.type_};
  }

  static Operand checked(const char* op, Position at, const Span& span, bool written) {
    const IntArrayRef sizes = span.sizes_;
    const IntArrayRef strides = span.strides_;
    ACCRUE_CHECK(static_cast<int>(span.type_) < kScalarTypeCount, op, ": ", at,
                 " has the unknown type number ", static_cast<int>(span.type_), ".");
    ACCRUE_CHECK(isFloatingType(span.type_), op, ": ", at, " is ", span.type_,
                 ", but must be of a floating type.");
    ACCRUE_CHECK(span.writable_ || !written, op, ": ", at,
                 " is written, but was made from a pointer to const.");
    ACCRUE_CHECK(sizes.size() == strides.size(), op, ": ", at, " has sizes ", sizes,
                 " but strides ", strides, ". Give one stride for each size.");

    const bool is_flat = is_row(span);
    Operand result =
        contiguous_operand(span.data_, span.type_, is_flat ? sizes[0] : checked_count(op, sizes));
    result.sizes = sizes.data();
    result.strides = strides.data();
    result.rank = static_cast<std::int32_t>(sizes.size());
    if (result.count == 0) return result;

    std::int64_t extent = result.count;
    if (!is_flat && !is_row_major(sizes, strides)) {
      for (const std::int64_t stride : strides) {
        ACCRUE_CHECK(stride >= 0, op, ": ", at, " has the negative strides ", strides, ".");
      }
      extent = checked_extent(op, sizes, strides);
      ACCRUE_CHECK(!written || !overlaps_itself(sizes, strides), op, ": ", at, " has sizes ", sizes,
                   " and strides ", strides, ", so its elements overlap and cannot be written.");
      result.kind = Operand::Kind::Strided;
    }
    ACCRUE_CHECK(extent <= kMostElements, op, ": ", at, " has sizes ", sizes, " and strides ",
                 strides, ", which overflow the address space.");
    ACCRUE_CHECK(span.data_ != nullptr, op, ": ", at, " is null, but has sizes ", sizes, ".");
    ACCRUE_CHECK(is_usable(span.data_, span.type_), op, ": ", at, " is at ", span.data_,
                 ", which is not aligned for ", span.type_, ".");
    return result;
  }
};

/// Collects the operands of one call: first all that it writes, then all that it reads.
class RawCall {
 public:
  /// The other lists must match `lead`.
  RawCall(const char* op, const char* lead_name, Spans lead)
      : op_(op), lead_name_(lead_name), lead_(lead) {
    operands_.clear();
  }

  void write(const char* name, Spans list) {
    add(name, list, true);
    writes_ = operands_.size();
  }
  void write_nothing(std::size_t count) { operands_.resize(writes_ += count); }
  template <class T>
  void write_result(const char* name, T* result) {
    ACCRUE_CHECK(result != nullptr, op_, ": ", name, " is null.");
    lists_.push_back({name, writes_++});
    operands_.push_back(contiguous_operand(result, scalar_type_of<T>(), 1));
  }
  void read(const char* name, Spans list) { add(name, list, false); }

  void launch(Op kernel, const kernel::Params& params, Stream stream) const {
    const std::span<const Operand> all = operands_;
    const kernel::Call call{all.first(writes_), all.subspan(writes_), params};
    if (const auto overlap = find_overlap(call.writes, call.reads)) {
      fail({op_, ": ", position(overlap->written), " is written, but overlaps ",
            position(overlap->other), ". Copy one of them, or make separate calls."});
    }
    run_on_stream(op_, kernel, call, stream);
  }

 private:
  void add(const char* name, Spans list, bool written) {
    ACCRUE_CHECK(list.size() == lead_.size(), op_, ": the lists differ in length: ", lead_.size(),
                 " ", lead_name_, " but ", list.size(), " ", name, ".");
    lists_.push_back({name, operands_.size()});
    for (std::size_t i = 0; i < list.size(); ++i) {
      operands_.push_back(SpanAccess::checked(op_, {name, i}, list[i], written));
      const IntArrayRef sizes = SpanAccess::sizes(list[i]);
      const IntArrayRef wanted = SpanAccess::sizes(lead_[i]);
      ACCRUE_CHECK(sizes == wanted, op_, ": ", Position{lead_name_, i}, " has sizes ", wanted,
                   ", but ", Position{name, i}, " has ", sizes, ".");
    }
  }

  Position position(std::size_t operand) const {
    std::size_t list = lists_.size() - 1;
    while (lists_[list].index > operand) --list;
    return {lists_[list].list, operand - lists_[list].index};
  }

  struct Operands : std::vector<Operand> {};

  const char* op_;
  const char* lead_name_;
  Spans lead_;
  std::vector<Operand>& operands_ = per_thread<Operands>();
  std::size_t writes_ = 0;
  SmallVector<Position, 4> lists_;  ///< Each list's name, and where its operands start.
};

}  // namespace accrue::detail
