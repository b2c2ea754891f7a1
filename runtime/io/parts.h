// The parts of a checkpoint. docs/checkpoints.md describes what each writes.
#pragma once

#include <accrue/checkpoint.h>

#include <unordered_map>

#include "runtime/io/archive.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

class AccumulatorImpl;

/// Starts every name that is not the model's.
inline constexpr std::string_view kReserved = "accrue/";

/// The model's tensors, and any parameters outside it. The other parts go by their names.
class Weights {
 public:
  Weights(const char* op, const TrainingState& state);

  const std::string& name_of(const Tensor& tensor) const {
    return weights_[places_.at(&impl(tensor))].names.front();
  }
  void save(ArchiveWriter& out) const;
  void load(ArchiveReader& in) const;

 private:
  struct Weight {
    Tensor tensor;
    std::vector<std::string> names;  ///< More than one if it is tied.
  };

  void add(const char* op, std::string name, const Tensor& tensor);
  void add_strays(const char* op, std::string_view owner, TensorList parameters);

  bool has_model_;
  std::vector<Weight> weights_;
  std::unordered_map<const TensorImpl*, std::size_t> places_;
};

void save_optimizer(ArchiveWriter& out, optim::Optimizer& optimizer, const Weights& weights);
void load_optimizer(ArchiveReader& in, optim::Optimizer& optimizer, const Weights& weights);

/// Returns the oldest format version that has all that it wrote.
std::int64_t save_window(ArchiveWriter& out, AccumulatorImpl& accumulator, const Weights& weights);
void load_window(ArchiveReader& in, AccumulatorImpl& accumulator, const Weights& weights);

/// Compares the bytes of two contiguous CPU tensors.
bool same_bits(const Tensor& a, const Tensor& b);

/// A tensor from the file, on the parameter's device and in its order of dimensions, since kernels
/// may round by layout.
Tensor read_like(ArchiveReader& in, std::string_view name, const Tensor& parameter,
                 ScalarType type);

}  // namespace accrue::detail
