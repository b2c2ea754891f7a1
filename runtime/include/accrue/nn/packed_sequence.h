// Batches of sequences of different lengths.
#pragma once

#include <accrue/tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

namespace accrue::nn::utils::rnn {

/// Sequences without their padding: the first element of each, then the second of each that has
/// one, and so on. Within a step the longest sequence comes first.
class PackedSequence {
 public:
  /// The arguments are `data`, `batch_sizes`, `sorted_indices` and `unsorted_indices`. The last is
  /// computed from `sorted` if you leave it out.
  explicit PackedSequence(Tensor elements, Tensor step_sizes, Tensor sorted = {},
                          Tensor unsorted = {});

  const Tensor& data() const { return data_; }
  /// The number of sequences at each time step, as an int64 tensor that is always on the CPU.
  const Tensor& batch_sizes() const { return batch_sizes_; }
  /// The original position of each sequence, or undefined if their order is unchanged.
  const Tensor& sorted_indices() const { return sorted_indices_; }
  /// The inverse permutation of `sorted_indices`.
  const Tensor& unsorted_indices() const { return unsorted_indices_; }

  PackedSequence to(TensorOptions options) const;
  PackedSequence cpu() const { return to(kCPU); }
  PackedSequence cuda() const { return to(kCUDA); }
  bool is_cuda() const { return data_.is_cuda(); }

 private:
  Tensor data_, batch_sizes_, sorted_indices_, unsorted_indices_;
};

/// `input` is [steps, batch, ...], or [batch, steps, ...] with `batch_first`. `lengths` must be on
/// the CPU and positive. With `enforce_sorted`, the lengths must be in descending order.
PackedSequence pack_padded_sequence(const Tensor& input, const Tensor& lengths,
                                    bool batch_first = false, bool enforce_sorted = true);

/// Returns the padded batch, in its original order, and the lengths. The batch has `total_length`
/// steps, or by default as many as the longest sequence.
std::tuple<Tensor, Tensor> pad_packed_sequence(const PackedSequence& sequence,
                                               bool batch_first = false, double padding_value = 0.0,
                                               std::optional<std::int64_t> total_length = {});

/// Stacks tensors of shape [length, ...], padded on the "right" or the "left" to the longest.
Tensor pad_sequence(TensorList sequences, bool batch_first = false, double padding_value = 0,
                    std::string_view padding_side = "right");

PackedSequence pack_sequence(TensorList sequences, bool enforce_sorted = true);

}  // namespace accrue::nn::utils::rnn
