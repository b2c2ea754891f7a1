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

  /// Whether the two are 1-D and exactly what `known` says.
  static bool are(const Span& sum, const Span& term, const kernel::FlatSum& known) {
    const auto is = [&](const Span& span, const void* data, ScalarType type) {
      return span.data_ == data && span.type_ == type && span.row_ == known.count;
    };
    return sum.writable_ && is(sum, known.sum, known.sum_type) &&
           is(term, known.term, known.term_type);
  }

  static bool is_row(const Span& span) { return span.row_ >= 0; }

  static kernel::FlatSum flat(const Span& sum, const Span& term) {
    return {const_cast<void*>(sum.data_), term.data_, sum.row_, sum.type_, term.type_};
  }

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

    const bool is_flat = is_row(span);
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

/// This thread's last list of plain rows that passed the checks. A training loop sums the same
/// arrays for every micro-batch, and checking small ones takes longer than adding them.
class KnownList {
 public:
  bool is(Spans sums, Spans sources) const {
    if (sums.size() != rows_.size() || sources.size() != rows_.size()) return false;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      if (!SpanAccess::are(sums[i], sources[i], rows_[i])) return false;
    }
    return true;
  }

  void remember(Spans sums, Spans sources) {
    rows_.clear();
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (!SpanAccess::is_row(sums[i]) || !SpanAccess::is_row(sources[i])) return rows_.clear();
      rows_.push_back(SpanAccess::flat(sums[i], sources[i]));
    }
  }

  void add(double scale) const { cpu_table().flat.list(rows_, scale); }

 private:
  std::vector<kernel::FlatSum> rows_;
};

[[gnu::noinline]] void accumulate_as_list(void* sum, ScalarType sum_type, const void* source,
                                          ScalarType source_type, std::int64_t count, double scale,
                                          Stream stream) {
  kernels::accumulate(Span(sum, sum_type, count), Span(source, source_type, count),
                      {.scale = scale}, stream);
}

[[gnu::noinline]] void launch_array(void* sum, ScalarType sum_type, const void* source,
                                    ScalarType source_type, std::int64_t count, double scale,
                                    Stream stream) {
  static constexpr std::int64_t kStride = 1;
  Operand writes[] = {contiguous(sum, sum_type, count), Operand()};
  Operand reads[] = {contiguous(source, source_type, count)};
  writes[0].rank = reads[0].rank = 1;
  writes[0].sizes = reads[0].sizes = &count;
  writes[0].strides = reads[0].strides = &kStride;
  const kernel::Value params[] = {real(scale)};
  run("kernels::accumulate", Op::Accumulate, {writes, reads, params}, stream);
}

}  // namespace

template <class Sum, class Term>
void accumulate_array(Sum* sum, const Term* source, std::int64_t count, double scale,
                      Stream stream) {
  constexpr ScalarType kSum = scalar_type_of<Sum>(), kTerm = scalar_type_of<Term>();
  // What is in any way unusual takes the general path, which has the messages.
  const kernel::Table* table = cpu_kernels.load(std::memory_order_acquire);
  if (count <= 0 || count > kMostElements || !is_usable(sum, kSum) || !is_usable(source, kTerm) ||
      address(source) - address(sum) < count * sizeof(Sum) ||
      address(sum) - address(source) < count * sizeof(Term)) [[unlikely]] {
    return accumulate_as_list(sum, kSum, source, kTerm, count, scale, stream);
  }
  if (!table || !stream.device().is_cpu()) [[unlikely]] {
    return launch_array(sum, kSum, source, kTerm, count, scale, stream);
  }
  table->flat.one(kSum, kTerm)(sum, source, count, scale);
}

#define ACCRUE_SUMS_OF(Term)                                                            \
  template void accumulate_array(Half*, const Term*, std::int64_t, double, Stream);     \
  template void accumulate_array(BFloat16*, const Term*, std::int64_t, double, Stream); \
  template void accumulate_array(float*, const Term*, std::int64_t, double, Stream);    \
  template void accumulate_array(double*, const Term*, std::int64_t, double, Stream);
ACCRUE_SUMS_OF(Half)
ACCRUE_SUMS_OF(BFloat16)
ACCRUE_SUMS_OF(float)
ACCRUE_SUMS_OF(double)

}  // namespace detail

namespace kernels {

using detail::Op;
using detail::RawCall;

void accumulate(Spans sums, Spans sources, AccumulateOptions options, Stream stream) {
  thread_local detail::KnownList known;
  const bool plain = stream.device().is_cpu() && !options.non_finite;
  if (plain && known.is(sums, sources)) return known.add(options.scale);

  RawCall call("kernels::accumulate", "sums", sums);
  call.write("sums", sums);
  if (options.non_finite) {
    call.write_result("non_finite", options.non_finite);
  } else {
    call.write_nothing(1);
  }
  call.read("sources", sources);
  call.launch(Op::Accumulate, std::array{detail::real(options.scale)}, stream);
  if (plain) known.remember(sums, sources);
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
