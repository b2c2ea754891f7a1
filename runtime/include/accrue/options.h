// The settings of a new tensor.
#pragma once

#include <accrue/device.h>
#include <accrue/dtype.h>

#include <optional>
#include <type_traits>
#include <utility>

namespace accrue {

/// The default dtype: that of a floating tensor that is made without one, and of floating results
/// from integer operands. It starts as float32, and applies to all threads.
ScalarType get_default_dtype();
void set_default_dtype(ScalarType type);

enum class Layout : std::uint8_t { Strided, Sparse };
constexpr Layout kStrided = Layout::Strided;
constexpr Layout kSparse = Layout::Sparse;

/// The layout of a copy: row-major, or with the source's order of dimensions in memory. There is no
/// channels-last format.
enum class MemoryFormat : std::uint8_t { Contiguous, Preserve };

/// A new tensor's dtype, device and `requires_grad`. Setters return a modified copy. The defaults
/// are the default dtype, the CPU and false, except that `to` and the `_like` functions take the
/// dtype and device from their source.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(ScalarType type) : dtype_(type) {}
  template <class T, std::enable_if_t<std::is_convertible_v<T, Device>, int> = 0>
  TensorOptions(const T& where) : device_(Device(where)) {}
  TensorOptions(DeviceType type, int index) : device_(Device(type, index)) {}

  [[nodiscard]] TensorOptions dtype(ScalarType type) const {
    TensorOptions copy = *this;
    copy.dtype_ = type;
    return copy;
  }
  template <class T>
  [[nodiscard]] TensorOptions dtype() const {
    return dtype(scalar_type_of<T>());
  }
  /// Throws Error for any layout but kStrided. Make sparse tensors with `sparse_coo_tensor`.
  [[nodiscard]] TensorOptions layout(Layout kind) const;
  [[nodiscard]] TensorOptions device(Device where) const {
    TensorOptions copy = *this;
    copy.device_ = where;
    return copy;
  }
  [[nodiscard]] TensorOptions device(DeviceType type, int index) const {
    return device(Device(type, index));
  }
  [[nodiscard]] TensorOptions requires_grad(bool on) const {
    TensorOptions copy = *this;
    copy.requires_grad_ = on;
    return copy;
  }

  ScalarType dtype() const { return dtype_ ? *dtype_ : get_default_dtype(); }
  Device device() const { return device_.value_or(kCPU); }
  bool requires_grad() const { return requires_grad_; }
  bool has_dtype() const { return dtype_.has_value(); }
  bool has_device() const { return device_.has_value(); }

 private:
  std::optional<ScalarType> dtype_;
  std::optional<Device> device_;
  bool requires_grad_ = false;
};

std::ostream& operator<<(std::ostream& out, const TensorOptions& options);

inline TensorOptions dtype(ScalarType type) { return type; }
template <class T>
TensorOptions dtype() {
  return scalar_type_of<T>();
}
inline TensorOptions device(Device where) { return where; }
inline TensorOptions requires_grad(bool on = true) { return TensorOptions().requires_grad(on); }

}  // namespace accrue
