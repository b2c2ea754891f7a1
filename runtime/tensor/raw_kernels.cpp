// The kernels of <accrue/kernels.h>: checks the caller's arrays, then hands them to a stream.
#include <accrue/kernels.h>

#include <cstdint>
#include <vector>

#include "runtime/tensor/launch.h"
#include "runtime/tensor/list_overlap.h"
#include "runtime/tensor/step_settings.h"

namespace accrue {
namespace detail {
namespace {

using kernels::Span;
using kernels::Spans;

/// More elements than this cannot be counted in bytes.
constexpr std::int64_t kMostElements = INT64_MAX / sizeof(double);

/// An element of one of a call's lists, for messages.
struct Position {
  const char* list;
  std::size_t index;

  friend std::ostream& operator<<(std::ostream& out, Position at) {
    return out << at.list << '[' << at.index << ']';
  }
};

std::uintptr_t address(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

bool is_usable(const void* data, ScalarType type) {
  return data != nullptr && (address(data) & (elementSize(type) - 1)) == 0;
}

Operand contiguous(const void* data, ScalarType type, std::int64_t count) {
  Operand result;
  result.data = const_cast<void*>(data);
  result.count = count;
  result.dtype = type;
  result.kind = Operand::Kind::Contiguous;
  return result;
}

void run(const char* op, Op kernel, const kernel::Call& call, Stream stream) {
  if (stream.device().is_cpu()) {
    run_on_cpu(op, kernel, call);
  } else {
    run_on_stream(op, kernel, call, stream);
  }
}

}  // namespace

struct SpanAccess {
  static IntArrayRef sizes(const Span& span) { return span.sizes_; }

  static Operand checked(const char* op, Position at, const Span& span, bool written) {
    const IntArrayRef sizes = span.sizes_;
    const IntArrayRef strides = span.strides_;
    ACCRUE_CHECK(span.type_ <= kFloat64, op, ": ", at, " has the unknown type number ",
                 static_cast<int>(span.type_), ".");
    ACCRUE_CHECK(isFloatingType(span.type_), op, ": ", at, " is ", span.type_,
                 ", but must be of a floating type.");
    ACCRUE_CHECK(span.writable_ || !written, op, ": ", at,
                 " is written, but was made from a pointer to const.");
    ACCRUE_CHECK(sizes.size() == strides.size(), op, ": ", at, " has sizes ", sizes,
                 " but strides ", strides, ". Give one stride for each size.");

    const bool is_flat = sizes.size() == 1 && strides[0] == 1 && sizes[0] >= 0;
    Operand result =
        contiguous(span.data_, span.type_, is_flat ? sizes[0] : checked_count(op, sizes));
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

namespace {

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
    operands_.push_back(contiguous(result, scalar_type_of<T>(), 1));
  }
  void read(const char* name, Spans list) { add(name, list, false); }

  void launch(Op kernel, std::span<const kernel::Value> params, Stream stream) const {
    const std::span<const Operand> all = operands_;
    const kernel::Call call{all.first(writes_), all.subspan(writes_), params};
    if (const auto overlap = find_overlap(call.writes, call.reads)) {
      fail({op_, ": ", position(overlap->written), " is written, but overlaps ",
            position(overlap->other), ". Copy one of them, or make separate calls."});
    }
    run(op_, kernel, call, stream);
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

  static std::vector<Operand>& kept_between_calls() {
    thread_local std::vector<Operand> operands;
    return operands;
  }

  const char* op_;
  const char* lead_name_;
  Spans lead_;
  std::vector<Operand>& operands_ = kept_between_calls();
  std::size_t writes_ = 0;
  SmallVector<Position, 4> lists_;  ///< Each list's name, and where its operands start.
};

}  // namespace

void accumulate_array(void* sum, ScalarType sum_type, const void* source, ScalarType source_type,
                      std::int64_t count, double scale, Stream stream) {
  const auto ends_before = [&](const void* data, ScalarType type, const void* other) {
    return address(data) + count * elementSize(type) <= address(other);
  };
  // What is in any way unusual takes the general path, which has the messages.
  if (count <= 0 || count > kMostElements || !is_usable(sum, sum_type) ||
      !is_usable(source, source_type) ||
      !(ends_before(sum, sum_type, source) || ends_before(source, source_type, sum))) [[unlikely]] {
    return kernels::accumulate(Span(sum, sum_type, count), Span(source, source_type, count),
                               {.scale = scale}, stream);
  }
  static constexpr std::int64_t kStride = 1;
  Operand writes[] = {contiguous(sum, sum_type, count), Operand()};
  Operand reads[] = {contiguous(source, source_type, count)};
  writes[0].rank = reads[0].rank = 1;
  writes[0].sizes = reads[0].sizes = &count;
  writes[0].strides = reads[0].strides = &kStride;
  const kernel::Value params[] = {real(scale)};
  run("kernels::accumulate", Op::Accumulate, {writes, reads, params}, stream);
}

}  // namespace detail

namespace kernels {

using detail::Op;
using detail::RawCall;

void accumulate(Spans sums, Spans sources, AccumulateOptions options, Stream stream) {
  RawCall call("kernels::accumulate", "sums", sums);
  call.write("sums", sums);
  if (options.non_finite) {
    call.write_result("non_finite", options.non_finite);
  } else {
    call.write_nothing(1);
  }
  call.read("sources", sources);
  call.launch(Op::Accumulate, std::array{detail::real(options.scale)}, stream);
}

void norm(Spans arrays, double* result, double p, Stream stream) {
  ACCRUE_CHECK(p > 0, "kernels::norm: p is ", p, ", but must be positive.");
  RawCall call("kernels::norm", "arrays", arrays);
  call.write_result("result", result);
  call.read("arrays", arrays);
  call.launch(Op::ListNorm, std::array{detail::real(p)}, stream);
}

void any_non_finite(Spans arrays, bool* result, Stream stream) {
  RawCall call("kernels::any_non_finite", "arrays", arrays);
  call.write_result("result", result);
  call.read("arrays", arrays);
  call.launch(Op::NonFinite, {}, stream);
}

void sgd_step(Spans parameters, Spans gradients, Spans velocities, const SgdStep& step,
              Stream stream) {
  constexpr const char* kOp = "kernels::sgd_step";
  detail::check_settings(kOp, step);
  RawCall call(kOp, "parameters", parameters);
  call.write("parameters", parameters);
  if (step.momentum != 0) {
    call.write("velocities", velocities);
  } else {
    call.write_nothing(parameters.size());
  }
  call.read("gradients", gradients);
  call.launch(Op::Sgd, detail::step_params(step), stream);
}

void adam_step(Spans parameters, Spans gradients, Spans first_moments, Spans second_moments,
               const AdamStep& step, Stream stream) {
  constexpr const char* kOp = "kernels::adam_step";
  detail::check_settings(kOp, step);
  ACCRUE_CHECK(step.number >= 1, kOp, ": the step's number is ", step.number,
               ", but counts from 1.");
  RawCall call(kOp, "parameters", parameters);
  call.write("parameters", parameters);
  call.write("first_moments", first_moments);
  call.write("second_moments", second_moments);
  call.write_nothing(parameters.size());
  call.read("gradients", gradients);
  call.launch(Op::Adam, detail::step_params(step), stream);
}

}  // namespace kernels
}  // namespace accrue
