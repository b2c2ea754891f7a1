// accrue's accumulation and optimizer kernels on raw pointers, for programs that have their own
// tensors.
//
// Each function has a form for one contiguous array, and a form for lists of Spans, which handles
// strides and any number of arrays in one call. Elements are float, double, Half or BFloat16, in
// any mix. Arithmetic is in double if the written array is double, and otherwise in float.
//
// Every pointer, including those for results, must point to memory on the stream's device. The
// default stream argument is the CPU's, where the work is done when the call returns; on any other
// stream it is only queued. Bad arguments throw Error before anything is written. An array that a
// call writes must not overlap any other in that call, except that a source may be exactly the same
// array as its destination.
#pragma once

#include <accrue/error.h>
#include <accrue/stream.h>
#include <accrue/values.h>

#include <cstdint>
#include <type_traits>

namespace accrue {

namespace detail {

struct SpanAccess;

template <class T>
constexpr ScalarType real_type_of() {
  static_assert(isFloatingType(scalar_type_of<T>()),
                "These kernels take float, double, accrue::Half or accrue::BFloat16.");
  return scalar_type_of<T>();
}

/// The type of the optimizer state for parameters of type `T`.
template <class T>
using StateOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// The library instantiates this for each pair of types, so that its checks compile to a few
/// instructions.
template <class Sum, class Term>
void accumulate_array(Sum* sum, const Term* source, std::int64_t count, double scale,
                      Stream stream);

}  // namespace detail

namespace kernels {

/// A view of an array that you own. A Span made from a pointer to const can only be an input.
class Span {
 public:
  /// `count` contiguous elements.
  template <class T>
  Span(T* data, std::int64_t count) : Span(data, detail::real_type_of<T>(), count) {}
  /// A strided array. Strides are in elements, and must not be negative.
  template <class T>
  Span(T* data, IntArrayRef sizes, IntArrayRef strides)
      : Span(data, detail::real_type_of<T>(), sizes, strides) {}

  /// These two take the dtype at run time, so `data` may be any pointer, such as a `void*`.
  template <class T>
  Span(T* data, ScalarType type, std::int64_t count) : Span(data, type, {count}, {1}) {}
  template <class T>
  Span(T* data, ScalarType type, IntArrayRef sizes, IntArrayRef strides)
      : data_(data),
        type_(type),
        writable_(!std::is_const_v<T>),
        row_(sizes.size() == 1 && strides.size() == 1 && strides[0] == 1 ? sizes[0] : -1),
        sizes_(sizes.begin(), sizes.end()),
        strides_(strides.begin(), strides.end()) {}

 private:
  friend struct detail::SpanAccess;

  const void* data_;
  ScalarType type_;
  bool writable_;
  std::int64_t row_;  // The count, if it is 1-D and contiguous; otherwise negative.
  detail::Shape sizes_;
  detail::Shape strides_;
};

/// Lists in one call must have the same length, and the same shapes at each position.
using Spans = ArrayRef<Span>;

struct AccumulateOptions {
  double scale = 1;
  /// If not null, the kernel sets this flag when a sum that it stores is NaN or infinite. It never
  /// clears the flag, so one flag can watch many calls.
  bool* non_finite = nullptr;
};

/// sum += scale * source.
void accumulate(Spans sums, Spans sources, AccumulateOptions options = {}, Stream stream = {});
template <class T, class U>
void accumulate(T* sum, const U* source, std::int64_t count, double scale = 1, Stream stream = {}) {
  static_assert(isFloatingType(detail::real_type_of<T>()) &&
                isFloatingType(detail::real_type_of<U>()));
  detail::accumulate_array(sum, source, count, scale, stream);
}

/// Writes the p-norm of all the arrays' elements together to `*result`. `p` must be positive, and
/// may be infinity.
void norm(Spans arrays, double* result, double p = 2, Stream stream = {});
template <class T>
void norm(const T* array, std::int64_t count, double* result, double p = 2, Stream stream = {}) {
  norm(Span(array, count), result, p, stream);
}

/// Writes to `*result` whether any element is NaN or infinite.
void any_non_finite(Spans arrays, bool* result, Stream stream = {});
template <class T>
void any_non_finite(const T* array, std::int64_t count, bool* result, Stream stream = {}) {
  any_non_finite(Span(array, count), result, stream);
}

/// The settings of `sgd_step`, which mean what they do in optim::SGDOptions.
struct SgdStep {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  /// Set this for the first step. The velocities are then initialised from the gradients, and their
  /// old contents are not read.
  bool first = false;
};

/// Updates `parameters` and `velocities` (the momentum buffers) in place, as one step of optim::SGD
/// does. Without momentum, `velocities` may be empty or null.
void sgd_step(Spans parameters, Spans gradients, Spans velocities, const SgdStep& step,
              Stream stream = {});
template <class T, class U>
void sgd_step(T* parameter, const U* gradient, detail::StateOf<T>* velocity, std::int64_t count,
              const SgdStep& step, Stream stream = {}) {
  sgd_step(Span(parameter, count), Span(gradient, count), Span(velocity, count), step, stream);
}

/// The settings of `adam_step`, which mean what they do in optim::AdamOptions.
struct AdamStep {
  std::int64_t number = 0;  ///< The step's number, counting from 1. You must set it.
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  bool decoupled = false;  ///< Whether weight decay is decoupled, as in AdamW.
};

/// Updates `parameters` and both moments in place, as one step of optim::Adam or optim::AdamW does.
/// Fill the moments with zeros before the first step.
void adam_step(Spans parameters, Spans gradients, Spans first_moments, Spans second_moments,
               const AdamStep& step, Stream stream = {});
template <class T, class U>
void adam_step(T* parameter, const U* gradient, detail::StateOf<T>* first_moment,
               detail::StateOf<T>* second_moment, std::int64_t count, const AdamStep& step,
               Stream stream = {}) {
  adam_step(Span(parameter, count), Span(gradient, count), Span(first_moment, count),
            Span(second_moment, count), step, stream);
}

}  // namespace kernels
}  // namespace accrue
