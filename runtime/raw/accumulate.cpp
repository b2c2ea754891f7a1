// kernels::accumulate, with its short ways for one array and for a list that was seen before.
#include "kernels/families/lists.h"
#include "kernels/per_thread.h"
#include "runtime/raw/call.h"

namespace accrue {
namespace detail {
namespace {

/// This thread's last list of 1-D arrays that passed the checks. A training loop sums the same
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
      if (!SpanAccess::is_row(sums[i]) || !SpanAccess::is_1d(sources[i])) return rows_.clear();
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
  Operand writes[] = {contiguous_operand(sum, sum_type, count), Operand()};
  Operand reads[] = {contiguous_operand(source, source_type, count)};
  writes[0].rank = reads[0].rank = 1;
  writes[0].sizes = reads[0].sizes = &count;
  writes[0].strides = reads[0].strides = &kStride;
  const kernel::AccumulateParams params{.scale = scale};
  run_on_stream("kernels::accumulate", Op::Accumulate, {writes, reads, params}, stream);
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

void kernels::accumulate(Spans sums, Spans sources, AccumulateOptions options, Stream stream) {
  auto& known = detail::per_thread<detail::KnownList>();
  const bool plain = stream.device().is_cpu() && !options.non_finite;
  if (plain && known.is(sums, sources)) return known.add(options.scale);

  detail::RawCall call("kernels::accumulate", "sums", sums);
  call.write("sums", sums);
  if (options.non_finite) {
    call.write_result("non_finite", options.non_finite);
  } else {
    call.write_nothing(1);
  }
  call.read("sources", sources);
  call.launch(detail::Op::Accumulate, detail::kernel::AccumulateParams{.scale = options.scale},
              stream);
  if (plain) known.remember(sums, sources);
}

}  // namespace accrue
