// Tensors from numbers that the program lists.
#include <cstdint>

#include "runtime/ops/factory.h"
#include "runtime/tensor/integer_range.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/promotion.h"

namespace accrue {
namespace detail {

Literal::Literal(std::initializer_list<Literal> rows) : Literal() {
  if (rows.size() == 0) return;
  const Literal& first = *rows.begin();
  sizes = {static_cast<std::int64_t>(rows.size())};
  sizes.insert(sizes.end(), first.sizes.begin(), first.sizes.end());
  type = first.type;
  values.reserve(rows.size() * first.values.size());
  for (const Literal& row : rows) {
    ACCRUE_CHECK(row.sizes == first.sizes, "tensor: entry ", &row - &first, " of a list has sizes ",
                 IntArrayRef(row.sizes), ", but entry 0 has ", IntArrayRef(first.sizes), ".");
    type = promote_types(type, row.type);
    values.insert(values.end(), row.values.begin(), row.values.end());
  }
}

namespace {

bool fits(const Scalar& value, ScalarType type) {
  const double number = value.toDouble();
  if (is_narrow_integer(type)) {
    const auto [least, most] = integer_range(type);
    return number >= static_cast<double>(least) && number <= static_cast<double>(most);
  }
  return type != kInt64 || !value.isFloatingPoint() || (number >= -0x1p63 && number < 0x1p63);
}

/// The values on the CPU, in a type that holds each of them exactly.
template <class T>
Tensor staged(const Literal& data) {
  Tensor host = allocate("tensor", data.sizes, scalar_type_of<T>(), kCPU);
  auto* next = reinterpret_cast<T*>(impl(host).data);
  for (const Scalar& value : data.values) *next++ = value.to<T>();
  return host;
}

}  // namespace
}  // namespace detail

Tensor tensor(const detail::Literal& data, TensorOptions options) {
  using namespace detail;
  Tensor out = new_leaf("tensor", data.sizes, options,
                        data.type == kFloat32 ? get_default_dtype() : data.type);
  const ScalarType type = impl(out).dtype;
  for (const Scalar& value : data.values) {
    ACCRUE_CHECK(fits(value, type), "tensor: the value ", value, " does not fit type ", type, ".");
  }
  copy("tensor", out, type == kInt64 ? staged<std::int64_t>(data) : staged<double>(data));
  return out;
}

}  // namespace accrue
