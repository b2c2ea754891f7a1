// What the fake devices need to know of PyTorch's operators, beyond what their schemas say.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <accrue/compat/detail/fake_aliases.h>

#include <cstring>
#include <initializer_list>
#include <string_view>

namespace accrue::compat::detail {

using Arguments = c10::ArrayRef<c10::IValue>;

template <class Visit>
void for_each_operator(const Visit& visit) {
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    if (const auto op = c10::Dispatcher::singleton().findSchema(name)) visit(*op);
  }
}

inline bool is_collective(const c10::FunctionSchema& schema) {
  return schema.name().rfind("c10d::", 0) == 0 && schema.argumentIndexWithName("process_group");
}

inline bool is_aten(const c10::FunctionSchema& schema) {
  return schema.name().rfind("aten::", 0) == 0;
}

inline bool is_aten(const c10::FunctionSchema& schema,
                    std::initializer_list<std::string_view> names) {
  if (!is_aten(schema)) return false;
  const std::string_view name = std::string_view(schema.name()).substr(std::strlen("aten::"));
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// Whether it changes or describes tensors without using their data.
inline bool is_metadata_only(const c10::FunctionSchema& schema) {
  const c10::AliasInfo* alias =
      schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  return (alias && !alias->isWrite()) || is_aten(schema, {"is_set_to", "resize_", "set_"});
}

/// Whether its kernel for sparse tensors is made of other operators, and so serves any device.
inline bool is_portable_for_sparse(const c10::FunctionSchema& schema) {
  return is_aten(schema, {"_coalesced_", "_dimI", "_dimV", "_nnz", "_sparse_coo_tensor_with_dims",
                          "_sparse_coo_tensor_with_dims_and_tensors", "clone", "copy_",
                          "copy_sparse_to_sparse_", "dense_dim", "empty", "empty_like",
                          "is_coalesced", "is_pinned", "resize_as_sparse_", "sparse_dim",
                          "sparse_resize_", "sparse_resize_and_clear_"});
}

/// Whether its one kernel for all devices picks a library by the device, and so cannot serve ours.
inline bool picks_a_library(const c10::FunctionSchema& schema) {
  return is_aten(schema, {"_convolution", "convolution", "convolution_backward"});
}

inline bool is_foreach(const c10::FunctionSchema& schema) {
  return schema.name().rfind("aten::_foreach_", 0) == 0;
}

inline bool leaves_result_unwritten(const c10::FunctionSchema& schema) {
  return is_aten(schema, {"empty", "empty_strided"});
}

/// Whether CUDA's kernel takes this argument on the CPU, even if it is not a scalar.
inline bool may_be_on_cpu(const c10::FunctionSchema& schema, std::size_t index) {
  const std::string& name = schema.arguments()[index].name();
  return !is_aten(schema) || name == "indices" || name == "input_lengths" ||
         name == "target_lengths";
}

inline bool writes_to(const c10::FunctionSchema& schema, Arguments arguments, std::size_t index) {
  const c10::Argument& argument = schema.arguments()[index];
  if (argument.name() == "grads" && schema.name().rfind("aten::_fused_", 0) == 0) {
    const auto scale =
        schema.argumentIndexWithName("grad_scale");  // They store unscaled gradients.
    if (scale && arguments[*scale].isNone()) return false;
  }
  if (argument.alias_info() && argument.alias_info()->isWrite()) return true;
  if (argument.name() != "running_mean" && argument.name() != "running_var") return false;
  constexpr std::size_t kTraining = 5;
  return is_aten(schema, {"batch_norm_update_stats"}) ||
         (is_aten(schema, {"native_batch_norm"}) && arguments[kTraining].toBool());
}

inline bool lacks_half_precision(const c10::Error& error) {
  const auto says = [&](const char* text) { return error.msg().find(text) != std::string::npos; };
  return says("not implemented for 'Half'") || says("not implemented for 'BFloat16'");
}

/// Whether CUDA's kernel makes the host wait for its stream, to learn a value or a size.
inline bool blocks_host(const c10::FunctionSchema& schema, Arguments arguments) {
  if (is_aten(schema, {"index", "_index_put_impl_"})) {
    bool has_mask = false;
    bool has_cpu_index = false;  // It is copied to the device, and not asynchronously.
    for_each_tensor(arguments[1], [&](const at::Tensor& index) {
      has_mask |= index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
      has_cpu_index |= index.is_cpu() && index.dim() > 0;
    });
    const bool is_masked_fill = arguments.size() > 3 && arguments[2].toTensor().is_cpu();
    return has_cpu_index || (has_mask && !is_masked_fill);
  }
  if (is_aten(schema, {"repeat_interleave"})) return arguments.back().isNone();
  return is_aten(
      schema, {"_local_scalar_dense", "_unique", "_unique2", "bincount", "equal", "masked_select",
               "nonzero", "unique_consecutive", "unique_dim", "unique_dim_consecutive"});
}

}  // namespace accrue::compat::detail
