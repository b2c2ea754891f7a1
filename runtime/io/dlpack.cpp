#include <accrue/dlpack.h>
#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {
namespace {

using detail::Shape;

constexpr const char* kExport = "to_dlpack";
constexpr const char* kImport = "from_dlpack";

/// kDLBool, which headers before 0.8 lack.
constexpr std::uint8_t kBoolCode = 6;
/// In the order of ScalarType.
constexpr std::array<std::uint8_t, detail::kScalarTypeCount> kTypeCodes = {
    kBoolCode, kDLUInt, kDLInt, kDLFloat, kDLBfloat, kDLFloat, kDLFloat, kDLInt, kDLInt};

DLDataType dlpack_type(ScalarType type) {
  return {kTypeCodes[static_cast<int>(type)], static_cast<std::uint8_t>(8 * elementSize(type)), 1};
}

ScalarType type_from(DLDataType given) {
  for (std::size_t i = 0; i < kTypeCodes.size(); ++i) {
    const DLDataType ours = dlpack_type(static_cast<ScalarType>(i));
    if (given.code == ours.code && given.bits == ours.bits && given.lanes == ours.lanes) {
      return static_cast<ScalarType>(i);
    }
  }
  detail::fail({kImport, ": accrue has no type with code ", int{given.code}, ", ", int{given.bits},
                " bits and ", given.lanes, " lanes. It takes bool, uint8, int8, int32, int64, ",
                "float16, bfloat16, float32 and float64."});
}

Device device_from(const DLDevice& given) {
  // A newer library may send a number that this header's enumeration cannot hold.
  const auto type = std::bit_cast<std::int32_t>(given.device_type);
  if (type == kDLCPU || type == kDLCUDAHost) return kCPU;
  ACCRUE_CHECK(type == kDLCUDA || type == kDLCUDAManaged, kImport, ": device type ", type,
               " is neither the CPU nor CUDA.");
  ACCRUE_CHECK(given.device_id >= 0 && given.device_id < device_count(kCUDA), kImport,
               ": the tensor is on CUDA device ", given.device_id, ", but accrue finds ",
               device_count(kCUDA), ".");
  return {kCUDA, given.device_id};
}

Shape strides_from(const DLTensor& given, IntArrayRef sizes) {
  const std::int64_t count = detail::checked_count(kImport, sizes);
  if (!given.strides) return detail::contiguous_strides(sizes);
  Shape strides(given.strides, given.strides + given.ndim);
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    // Reversing a dimension of one element changes nothing.
    if (count == 0 || sizes[d] == 1) strides[d] = std::max<std::int64_t>(strides[d], 0);
  }
  return strides;
}

template <class Managed>
Tensor adopt(Managed* source) {
  const DLTensor& given = source->dl_tensor;
  const ScalarType type = type_from(given.dtype);
  const Device device = device_from(given.device);
  ACCRUE_CHECK(given.ndim == 0 || (given.ndim > 0 && given.shape), kImport, ": the tensor has ",
               given.ndim, " dimensions, and its shape is at ", given.shape, ".");
  const IntArrayRef sizes(given.shape, given.ndim);
  const Shape strides = strides_from(given, sizes);
  const std::size_t bytes = detail::checked_extent(kImport, sizes, strides) * elementSize(type);
  ACCRUE_CHECK(given.data || bytes == 0, kImport, ": the pointer is null, but shape ", sizes,
               " has elements.");
  void* first = bytes == 0 ? nullptr : static_cast<std::byte*>(given.data) + given.byte_offset;
  ACCRUE_CHECK(reinterpret_cast<std::uintptr_t>(first) % elementSize(type) == 0, kImport,
               ": address ", first, " is not aligned for ", type, ".");

  Tensor result = make_tensor(detail::Storage::wrap(kImport, first, bytes, device), device, type,
                              sizes, strides, 0);
  if (source->deleter) {
    detail::impl(result).storage->set_deleter([source](void*) { source->deleter(source); });
  }
  return result;
}

template <class Managed>
Managed* share(const Tensor& tensor) {
  const detail::TensorImpl& source = detail::strided_impl(kExport, tensor);
  ACCRUE_CHECK(source.device.is_cpu() || source.device.is_cuda(), kExport, ": other libraries ",
               "cannot reach ", detail::Describe{tensor}, ". Copy it to the CPU first.");
  detail::expose(source);
  struct Loan {
    Tensor owner;  // Nobody else has this handle, so its sizes and strides stay as they are.
    Managed managed;
  };
  auto* loan = new Loan{detail::alias(source), {}};
  detail::TensorImpl& self = detail::impl(loan->owner);
  loan->managed.dl_tensor = {
      .data = self.count > 0 ? self.data : nullptr,
      .device = self.device.is_cpu() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, self.device.index()},
      .ndim = static_cast<int>(self.rank()),
      .dtype = dlpack_type(self.dtype),
      .shape = self.sizes.data(),
      .strides = self.strides.data(),
      .byte_offset = 0};
  loan->managed.manager_ctx = loan;
  loan->managed.deleter = [](Managed* managed) { delete static_cast<Loan*>(managed->manager_ctx); };
  return &loan->managed;
}

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor) { return share<DLManagedTensor>(tensor); }

Tensor from_dlpack(DLManagedTensor* source) {
  ACCRUE_CHECK(source, kImport, ": the pointer is null.");
  return adopt(source);
}

#ifdef DLPACK_MAJOR_VERSION

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor) {
  auto* managed = share<DLManagedTensorVersioned>(tensor);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  return managed;
}

Tensor from_dlpack(DLManagedTensorVersioned* source) {
  ACCRUE_CHECK(source, kImport, ": the pointer is null.");
  ACCRUE_CHECK(source->version.major == DLPACK_MAJOR_VERSION, kImport, ": the tensor is of DLPack ",
               source->version.major, ", but accrue was built with ", DLPACK_MAJOR_VERSION, ".");
  ACCRUE_CHECK(!(source->flags & DLPACK_FLAG_BITMASK_READ_ONLY), kImport,
               ": the tensor is read-only, and accrue's never are. Pass a copy.");
  return adopt(source);
}

#else

constexpr const char* kTooOld =
    ": accrue was built with a dlpack.h that has no DLManagedTensorVersioned. Use DLManagedTensor, "
    "or build with DLPack 1.";

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor&) {
  detail::fail({"to_dlpack_versioned", kTooOld});
}
Tensor from_dlpack(DLManagedTensorVersioned*) { detail::fail({kImport, kTooOld}); }

#endif

}  // namespace accrue
