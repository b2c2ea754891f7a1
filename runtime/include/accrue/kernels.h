// The accumulation kernels on the caller's own memory, for programs that have their own tensors.
//
// Each function has a form for one contiguous array, and a form for lists of Spans, which handles
// strides and any number of arrays in one call. Elements are float, double, Half or BFloat16, in
// any mix; arithmetic is in double where the written array is, and otherwise in float.
//
// Every pointer, results included, is to memory of the stream's device. On the CPU, the default,
// the work is done on return; elsewhere it is only queued. Bad arguments throw an Error before any
// write. What a call writes must not overlap anything else in the call, except that a source may be
// exactly its own destination.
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

/// The library has one for each pair of types, so that its checks fold into a few instructions.
template <class Sum, class Term>
void accumulate_array(Sum* sum, const Term* source, std::int64_t count, double scale,
                      Stream stream);

}  // namespace detail

namespace kernels {

/// Describes an array, and does not own it. One made from a pointer to const cannot be written.
class Span {
 public:
  /// `count` elements in a row.
  template <class T>
  Span(T* data, std::int64_t count) : Span(data, detail::real_type_of<T>(), count) {}
  /// Any layout. Strides count elements, and are not negative.
  template <class T>
  Span(T* data, IntArrayRef sizes, IntArrayRef strides)
      : Span(data, detail::real_type_of<T>(), sizes, strides) {}

  /// The same for a type that is known only at run time.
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

/// Lists that are passed together have one length, and equal sizes at each position.
using Spans = ArrayRef<Span>;

struct AccumulateOptions {
  double scale = 1;
  /// If not null, set to true when a stored sum is NaN or infinite, and otherwise left alone.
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

/// *result = the p-norm of all the elements together. `p` is positive, and may be infinite.
void norm(Spans arrays, double* result, double p = 2, Stream stream = {});
template <class T>
void norm(const T* array, std::int64_t count, double* result, double p = 2, Stream stream = {}) {
  norm(Span(array, count), result, p, stream);
}

/// *result = whether any element is NaN or infinite.
void any_non_finite(Spans arrays, bool* result, Stream stream = {});
template <class T>
void any_non_finite(const T* array, std::int64_t count, bool* result, Stream stream = {}) {
  any_non_finite(Span(array, count), result, stream);
}

struct SgdStep {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  /// Whether the velocities are yet to be set: they then become the gradients, and are not read.
  bool first = false;
};

/// One step of optim::SGD. Without momentum, `velocities` may be empty or null.
void sgd_step(Spans parameters, Spans gradients, Spans velocities, const SgdStep& step,
              Stream stream = {});
template <class T, class U>
void sgd_step(T* parameter, const U* gradient, detail::StateOf<T>* velocity, std::int64_t count,
              const SgdStep& step, Stream stream = {}) {
  sgd_step(Span(parameter, count), Span(gradient, count), Span(velocity, count), step, stream);
}

struct AdamStep {
  std::int64_t number = 0;  ///< Which step this is, counting from 1. It must be set.
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  bool decoupled = false;  ///< Whether to decay as AdamW does.
};

/// One step of optim::Adam or optim::AdamW. Both moments start as zeros.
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
