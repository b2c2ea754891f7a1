#include <algorithm>
#include <span>

#include "runtime/io/parts.h"
#include "runtime/tensor/tensor_impl.h"
#include "runtime/train/accumulator.h"

namespace accrue::detail {
namespace {

/// Other writers keep any one name of a tied weight, or all of them.
Tensor read_tied(ArchiveReader& in, const std::vector<std::string>& names, const Tensor& target) {
  const auto is_there = [&](const std::string& name) { return in.has_tensor(name); };
  const auto found = std::ranges::find_if(names, is_there);
  const std::string& first = found == names.end() ? names.front() : *found;
  ACCRUE_CHECK(is_there(first) || !first.starts_with(kReserved), in.op(), ": it has no tensor ",
               excerpt(first), " for the parameter ", Describe{target},
               ". If that was saved as part of a model, load the model too.");
  Tensor values = in.tensor(first, target.dtype(), target.sizes());
  for (const std::string& name : names) {
    if (name == first || !is_there(name)) continue;
    ACCRUE_CHECK(same_bits(values, in.tensor(name, target.dtype(), target.sizes())), in.op(),
                 ": tensors ", excerpt(first), " and ", excerpt(name),
                 " differ, but the model ties them.");
  }
  return values;
}

}  // namespace

Weights::Weights(const char* op, const TrainingState& state) : has_model_(state.model) {
  if (state.model) {
    for (const auto& list : {state.model->named_parameters(), state.model->named_buffers()}) {
      for (const auto& each : list) {
        ACCRUE_CHECK(!each.key().starts_with(kReserved), op, ": the model's name ",
                     excerpt(each.key()), " starts with ", kReserved, ", which is reserved.");
        add(op, each.key(), each.value());
      }
    }
  }
  if (state.optimizer) {
    std::vector<Tensor> all;
    for (const auto& group : state.optimizer->param_groups()) {
      all.insert(all.end(), group.params().begin(), group.params().end());
    }
    add_strays(op, "optimizer", all);
  }
  if (state.accumulator)
    add_strays(op, "window", AccumulatorImpl::of(op, *state.accumulator).sums().leaves());
}

void Weights::add(const char* op, std::string name, const Tensor& tensor) {
  const auto [place, is_new] = places_.emplace(&strided_impl(op, tensor), weights_.size());
  if (is_new) weights_.push_back({tensor});
  weights_[place->second].names.push_back(std::move(name));
}

void Weights::add_strays(const char* op, std::string_view owner, TensorList parameters) {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (places_.contains(&strided_impl(op, parameters[i]))) continue;
    add(op, concat({kReserved, "parameters/", owner, ".", std::to_string(i)}), parameters[i]);
  }
}

void Weights::save(ArchiveWriter& out) const {
  for (const auto& [tensor, names] : weights_) {
    out.add(names.front(), tensor);
    for (const std::string& other : std::span(names).subspan(1)) {
      out.add_metadata("accrue/tied/" + other, names.front());
    }
  }
}

void Weights::load(ArchiveReader& in) const {
  for (const Weight& each : weights_) {
    const TensorImpl& target = impl(each.tensor);
    ACCRUE_CHECK(target.dense || !overlaps_itself(target.sizes, target.strides), in.op(),
                 ": elements of ", excerpt(each.names.front()),
                 " share an address, so it cannot be loaded. Clone it first.");
    in.defer([tensor = each.tensor, values = read_tied(in, each.names, each.tensor)] {
      tensor.copy_(values);
    });
  }
  if (!has_model_) return;
  for (const auto& [name, entry] : in.header().tensors) {
    ACCRUE_CHECK(name.starts_with(kReserved) || in.was_read(name), in.op(), ": it has a tensor ",
                 excerpt(name), ", for which this model has no place.");
  }
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(std::span(impl(a).data, a.nbytes()),
                            std::span(impl(b).data, b.nbytes()));
}

Tensor read_like(ArchiveReader& in, std::string_view name, const Tensor& parameter,
                 ScalarType type) {
  const Tensor values = in.tensor(name, type, parameter.sizes());
  if (parameter.is_contiguous()) return values.to(parameter.device());
  return allocate_like(in.op().c_str(), impl(parameter), type).copy_(values);
}

}  // namespace accrue::detail
