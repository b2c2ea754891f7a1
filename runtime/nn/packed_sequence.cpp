// Packing is indexing by each row's step and sample, and unpacking is the matching index_put_.
#include <accrue/nn/packed_sequence.h>
#include <accrue/ops/indexing.h>

#include <algorithm>
#include <functional>

#include "runtime/nn/recurrent_support.h"

namespace accrue {

using namespace detail;

namespace {

Shape host_integers(const char* op, const char* what, const Tensor& x) {
  ACCRUE_CHECK(strided_impl(op, x).rank() == 1 && x.numel() > 0 && x.is_cpu(), op, ": ", what,
               " must be a vector on the CPU that is not empty, not ", Describe{x}, ".");
  const Tensor wide = x.to(kInt64).contiguous();
  return {wide.data_ptr<std::int64_t>(), wide.data_ptr<std::int64_t>() + wide.numel()};
}

Tensor integer_vector(IntArrayRef values) { return tensor(values.vec(), kInt64); }

/// For each i from 0, how many of the descending, positive `counts` are greater than i. This turns
/// lengths into batch sizes, and back.
Shape conjugate(IntArrayRef counts) {
  Shape result(counts[0]);
  for (const std::int64_t count : counts) {
    for (std::int64_t i = 0; i < count; ++i) ++result[i];
  }
  return result;
}

/// The index of each packed row in a padded batch. `sorted` may be undefined.
std::vector<std::optional<Tensor>> padded_places(IntArrayRef batch_sizes, const Tensor& sorted,
                                                 bool batch_first) {
  Shape steps, samples;
  for (std::int64_t t = 0; t < std::ssize(batch_sizes); ++t) {
    for (std::int64_t i = 0; i < batch_sizes[t]; ++i) {
      steps.push_back(t);
      samples.push_back(i);
    }
  }
  const Tensor step = integer_vector(steps);
  const Tensor sample =
      sorted.defined() ? sorted.index({integer_vector(samples)}) : integer_vector(samples);
  return {batch_first ? sample : step, batch_first ? step : sample};
}

}  // namespace

Shape detail::checked_batch_sizes(const char* op, const nn::utils::rnn::PackedSequence& sequence) {
  Shape sizes = host_integers(op, "batch_sizes", sequence.batch_sizes());
  const Tensor& data = sequence.data();
  std::int64_t left = strided_impl(op, data).rank() > 0 ? data.size(0) : 0;
  for (const std::int64_t size : sizes) left = size > 0 && size <= left ? left - size : -1;
  ACCRUE_CHECK(left == 0 && std::ranges::is_sorted(sizes, std::greater()), op, ": batch_sizes is ",
               sizes, ". They must be positive, never grow, and add up to the rows of ",
               Describe{data}, ".");
  for (const Tensor& order : {sequence.sorted_indices(), sequence.unsorted_indices()}) {
    ACCRUE_CHECK(!order.defined() || order.sizes() == sizes[0], op, ": the order of ", sizes[0],
                 " sequences is given as ", Describe{order}, ".");
  }
  return sizes;
}

namespace nn::utils::rnn {

PackedSequence::PackedSequence(Tensor elements, Tensor step_sizes, Tensor sorted, Tensor unsorted)
    : data_(std::move(elements)),
      batch_sizes_(std::move(step_sizes)),
      sorted_indices_(std::move(sorted)),
      unsorted_indices_(std::move(unsorted)) {
  ACCRUE_CHECK(strided_impl("PackedSequence", batch_sizes_).device.is_cpu(),
               "PackedSequence: batch_sizes must be on the CPU, not ", Describe{batch_sizes_}, ".");
  if (sorted_indices_.defined() && !unsorted_indices_.defined())
    unsorted_indices_ = sorted_indices_.argsort();
}

PackedSequence PackedSequence::to(TensorOptions options) const {
  const Tensor moved = data_.to(options);
  const auto beside = [&](const Tensor& order) {
    return order.defined() ? order.to(moved.device()) : order;
  };
  return PackedSequence(moved, batch_sizes_, beside(sorted_indices_), beside(unsorted_indices_));
}

PackedSequence pack_padded_sequence(const Tensor& input, const Tensor& lengths, bool batch_first,
                                    bool enforce_sorted) {
  constexpr const char* kOp = "pack_padded_sequence";
  Shape counts = host_integers(kOp, "the lengths", lengths);
  ACCRUE_CHECK(
      strided_impl(kOp, input).rank() >= 2 && input.size(batch_first ? 0 : 1) == std::ssize(counts),
      kOp, ": shape ", input.sizes(), " does not have the ", counts.size(),
      " sequences of the lengths in dimension ", batch_first ? 0 : 1, ".");
  const std::int64_t steps = input.size(batch_first ? 1 : 0);
  for (const std::int64_t length : counts) {
    ACCRUE_CHECK(length > 0 && length <= steps, kOp, ": a length is ", length,
                 ". It must be in [1, ", steps, "].");
  }
  ACCRUE_CHECK(!enforce_sorted || std::ranges::is_sorted(counts, std::greater()), kOp,
               ": the lengths ", counts,
               " are not in descending order. Pass false for enforce_sorted.");
  const Tensor sorted =
      enforce_sorted ? Tensor() : integer_vector(counts).argsort(0, true).to(input.device());
  std::ranges::sort(counts, std::greater());
  const Shape batch_sizes = conjugate(counts);
  return PackedSequence(input.index(padded_places(batch_sizes, sorted, batch_first)),
                        integer_vector(batch_sizes), sorted);
}

std::tuple<Tensor, Tensor> pad_packed_sequence(const PackedSequence& sequence, bool batch_first,
                                               double padding_value,
                                               std::optional<std::int64_t> total_length) {
  constexpr const char* kOp = "pad_packed_sequence";
  const Shape batch_sizes = checked_batch_sizes(kOp, sequence);
  const std::int64_t steps = total_length.value_or(batch_sizes.size());
  ACCRUE_CHECK(steps >= std::ssize(batch_sizes), kOp, ": total_length is ", steps,
               ", but the longest sequence has ", batch_sizes.size(), " steps.");
  Shape sizes = to_shape(sequence.data().sizes());
  sizes[0] = batch_sizes[0];
  sizes.insert(batch_first ? 1 : 0, steps);
  const Tensor padded = full(sizes, padding_value, sequence.data().options());
  padded.index_put_(padded_places(batch_sizes, sequence.sorted_indices(), batch_first),
                    sequence.data());
  const Tensor lengths = integer_vector(conjugate(batch_sizes));
  const Tensor& unsorted = sequence.unsorted_indices();
  return {padded, unsorted.defined() ? lengths.index_select(0, unsorted.cpu()) : lengths};
}

Tensor pad_sequence(TensorList sequences, bool batch_first, double padding_value,
                    std::string_view padding_side) {
  constexpr const char* kOp = "pad_sequence";
  ACCRUE_CHECK(!sequences.empty(), kOp, ": the list holds no sequences.");
  ACCRUE_CHECK(padding_side == "right" || padding_side == "left", kOp, ": padding_side is \"",
               padding_side, "\". It must be \"right\" or \"left\".");
  const Tensor& first = sequences[0];
  std::int64_t steps = 0;
  for (const Tensor& each : sequences) {
    ACCRUE_CHECK(strided_impl(kOp, each).rank() > 0, kOp, ": a sequence has no dimensions.");
    ACCRUE_CHECK(each.sizes().slice(1) == first.sizes().slice(1), kOp, ": sequences of shapes ",
                 first.sizes(), " and ", each.sizes(), " differ in more than their lengths.");
    steps = std::max(steps, each.size(0));
  }
  const Tensor padding = full({}, padding_value, first.options());
  std::vector<Tensor> padded;
  for (const Tensor& each : sequences) {
    Shape sizes = to_shape(each.sizes());
    sizes[0] = steps - sizes[0];
    const Tensor own = each.to(first.options()), rest = padding.expand(sizes);
    padded.push_back(padding_side == "right" ? cat({own, rest}) : cat({rest, own}));
  }
  return stack(padded, batch_first ? 0 : 1);
}

PackedSequence pack_sequence(TensorList sequences, bool enforce_sorted) {
  const Tensor padded = pad_sequence(sequences);
  Shape lengths;
  for (const Tensor& each : sequences) lengths.push_back(each.size(0));
  return pack_padded_sequence(padded, integer_vector(lengths), false, enforce_sorted);
}

}  // namespace nn::utils::rnn
}  // namespace accrue
