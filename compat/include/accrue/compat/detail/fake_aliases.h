// Lets a CPU kernel work on fake tensors. Its operands are CPU tensors over the same memory, and
// its results are given to the device. No data is copied either way.
#pragma once

#include <ATen/NestedTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <accrue/compat/detail/fake_device.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/flat_hash_map.h>

namespace accrue::compat::detail {

inline bool is_fake(const at::Tensor& x) {
  return x.defined() && x.device().type() == fake_frontend->type;
}

/// Calls `visit` on each tensor in `value`, which can be a list, or a list of lists.
template <class Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
  if (!value.isList()) return;
  for (const c10::IValue& each : value.toListRef()) for_each_tensor(each, visit);
}

/// The same with each tensor replaced. A list that is held elsewhere is left as it is.
template <class Replace>
void replace_tensors(c10::IValue& value, const Replace& replace) {
  if (value.isTensor() && value.toTensor().defined()) value = replace(value.toTensor());
  if (!value.isList() || value.isIntList()) return;
  c10::impl::GenericList list = std::exchange(value, {}).toList();
  if (list.use_count() > 1) list = list.copy();
  for (std::size_t i = 0; i < list.size(); ++i) {
    c10::IValue each = list.extract(i);
    replace_tensors(each, replace);
    list.set(i, std::move(each));
  }
  value = list;
}

inline at::SparseTensorImpl& sparse_parts(const at::Tensor& x) {
  return *static_cast<at::SparseTensorImpl*>(x.unsafeGetTensorImpl());
}

/// Calls `visit` on the strided tensors that hold the data of `x`.
template <class Visit>
void for_each_part(const at::Tensor& x, const Visit& visit) {
  if (x.is_sparse()) {
    visit(sparse_parts(x).indices());
    visit(sparse_parts(x).values());
  } else {
    visit(x.is_nested() ? at::native::get_nested_tensor_impl(x)->get_unsafe_storage_as_tensor()
                        : x);
  }
}

/// Serves one call of a kernel.
class CpuAliases {
 public:
  /// What is allocated is on `stream`, and was made by `origin`.
  CpuAliases(c10::Stream stream, FakeOriginPtr origin)
      : stream_(stream), origin_(std::move(origin)) {}

  at::Tensor to_cpu(const at::Tensor& x) {
    if (!is_fake(x)) return x;
    return rebuild(x, c10::kCPU, [&](const c10::Storage& storage) {
      c10::Storage& alias = twins_[storage.unsafeGetStorageImpl()];
      if (alias) return alias;
      const c10::Storage made = alias = alias_of(storage);
      twins_[made.unsafeGetStorageImpl()] = storage;
      return made;
    });
  }

  /// `result` may be left without its data.
  at::Tensor to_device(const at::Tensor& result) {
    if (is_fake(result)) return result;
    const bool is_ours = result.use_count() == 1;
    return rebuild(result, stream_.device_type(),
                   [&](const c10::Storage& storage) { return on_device(storage, is_ours); });
  }

  /// A kernel that writes to `alias` may also have resized it.
  void update(const at::Tensor& x, const at::Tensor& alias) {
    if (x.is_sparse()) {
      set_sparse(x, alias, [&](const at::Tensor& part) { return to_device(part); });
    } else if (!x.is_nested()) {
      c10::TensorImpl& impl = *x.unsafeGetTensorImpl();
      const c10::Storage storage = on_device(alias.storage(), true);
      if (!storage.is_alias_of(x.storage())) impl.set_storage_keep_dtype(storage);
      if (x.sizes() != alias.sizes() || x.strides() != alias.strides() ||
          x.storage_offset() != alias.storage_offset()) {
        impl.set_sizes_and_strides(alias.sizes(), alias.strides(), alias.storage_offset());
      }
    }
  }

 private:
  static void release(void* storage) {
    c10::raw::intrusive_ptr::decref(static_cast<c10::StorageImpl*>(storage));
  }

  /// It keeps `storage` alive, in case the kernel holds on to an operand.
  static c10::Storage alias_of(const c10::Storage& storage) {
    c10::DataPtr data(storage.mutable_data(), c10::Storage(storage).unsafeReleaseStorageImpl(),
                      &release, c10::kCPU);
    return {{}, storage.nbytes(), std::move(data), c10::GetCPUAllocator(), storage.resizable()};
  }

  c10::Storage on_device(const c10::Storage& storage, bool is_ours) {
    const auto found = twins_.find(storage.unsafeGetStorageImpl());
    if (found != twins_.end() && storage.data_ptr().get_deleter() == &release) return found->second;

    const std::size_t bytes = storage.nbytes();
    c10::DataPtr data;
    if (found != twins_.end() || (is_ours && storage.use_count() == 1)) {
      data = storage.set_data_ptr({nullptr, c10::kCPU});
    } else {
      data = c10::GetCPUAllocator()->allocate(bytes);
      std::copy_n(static_cast<const char*>(storage.data()), bytes, static_cast<char*>(data.get()));
    }
    data = FakeMemory::adopt(std::move(data),
                             {origin_, lane_of(stream_), static_cast<std::int64_t>(bytes)});
    if (found == twins_.end()) {
      return {{}, bytes, std::move(data), c10::GetAllocator(stream_.device_type()), true};
    }
    // The kernel has grown an operand. The two become twins again, over the new memory.
    found->second.set_data_ptr_noswap(std::move(data));
    found->second.set_nbytes(bytes);
    storage.set_data_ptr_noswap(alias_of(found->second).set_data_ptr({nullptr, c10::kCPU}));
    return found->second;
  }

  template <class Convert>
  static void set_sparse(const at::Tensor& to, const at::Tensor& from, const Convert& convert) {
    const at::SparseTensorImpl& source = sparse_parts(from);
    at::SparseTensorImpl& target = sparse_parts(to);
    target.raw_resize_(source.sparse_dim(), source.dense_dim(), from.sizes());
    target.set_indices_and_values_unsafe(convert(source.indices()), convert(source.values()));
    target.set_coalesced(source.coalesced());
  }

  /// A tensor like `x`, on another kind of device, over the storage that `convert` gives.
  template <class Convert>
  at::Tensor rebuild(const at::Tensor& x, c10::DeviceType type, const Convert& convert) const {
    const auto keys = [&](c10::Layout layout) {
      return c10::DispatchKeySet(c10::computeDispatchKey(x.scalar_type(), layout, type));
    };
    const auto strided = [&](const at::Tensor& part) {
      at::Tensor made = at::detail::make_tensor<c10::TensorImpl>(convert(part.storage()),
                                                                 keys(c10::kStrided), part.dtype());
      made.unsafeGetTensorImpl()->set_sizes_and_strides(part.sizes(), part.strides(),
                                                        part.storage_offset());
      if (part.is_conj()) made._set_conj(true);
      if (part.is_neg()) made._set_neg(true);
      return made;
    };
    if (x.is_sparse()) {
      const c10::DeviceGuard guard(stream_.device());
      at::Tensor made = at::detail::make_tensor<at::SparseTensorImpl>(keys(x.layout()), x.dtype());
      set_sparse(made, x, strided);
      return made;
    }
    if (x.is_nested()) {
      const at::native::NestedTensorImpl& nested = *at::native::get_nested_tensor_impl(x);
      return at::detail::make_tensor<at::native::NestedTensorImpl>(
          strided(nested.get_unsafe_storage_as_tensor()), nested.get_nested_sizes(),
          nested.get_nested_strides(), nested.get_storage_offsets());
    }
    if (x.layout() != c10::kStrided || x.is_quantized()) {
      refuse(x.is_quantized() ? "a quantized tensor" : c10::str("the layout ", x.layout()));
    }
    return strided(x);
  }

  c10::Stream stream_;
  FakeOriginPtr origin_;
  /// Each operand's storage has its alias here, and each alias its storage.
  ska::flat_hash_map<const c10::StorageImpl*, c10::Storage> twins_;
};

}  // namespace accrue::compat::detail
