// Pooling and its gradients. A thread computes one element of the result, so that nothing is added
// atomically: for a gradient, it looks at every window that holds its input.
#include "kernels/cuda/elements.cuh"
#include "kernels/functors/pool_shape.h"

namespace accrue::detail::kernel::cuda {
namespace {

/// An element of a plane, and the elements of the other plane that it is computed from.
class Neighborhood {
 public:
  /// `index` counts the elements of all planes: those of the input if `is_input`, else the result.
  ACCRUE_FN Neighborhood(const PoolShape& shape, std::int64_t index, bool is_input) {
    std::int64_t rest = index;
#pragma unroll
    for (int d = kMaxPoolRank - 1; d >= 0; --d) {
      const PoolAxis& axis = shape.axes[d];
      const std::int64_t size = is_input ? axis.inputs : axis.outputs;
      at[d] = rest % size;
      rest /= size;
      ranges_[d] = is_input ? axis.readers(at[d]) : axis.reads(at[d]);
      sizes_[d] = is_input ? axis.outputs : axis.inputs;
      steps_[d] = is_input ? 1 : axis.window.dilation;
    }
    position = index - rest * (is_input ? shape.inputs : shape.outputs);
    other_plane = rest * (is_input ? shape.outputs : shape.inputs);
  }

  /// Calls visit(position, a, b, c) in row-major order, with the coordinates in the other plane.
  template <class Visit>
  ACCRUE_FN void for_each(const Visit& visit) const {
#pragma unroll 1
    for (std::int64_t a = ranges_[0].first; a < ranges_[0].end; a += steps_[0]) {
#pragma unroll 1
      for (std::int64_t b = ranges_[1].first; b < ranges_[1].end; b += steps_[1]) {
#pragma unroll 1
        for (std::int64_t c = ranges_[2].first; c < ranges_[2].end; c += steps_[2]) {
          visit((a * sizes_[1] + b) * sizes_[2] + c, a, b, c);
        }
      }
    }
  }

  std::int64_t at[kMaxPoolRank];
  std::int64_t position;     ///< In its own plane.
  std::int64_t other_plane;  ///< The index of that plane's first element.

 private:
  PoolRange ranges_[kMaxPoolRank];
  std::int64_t sizes_[kMaxPoolRank];
  int steps_[kMaxPoolRank];
};

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    max_pool_kernel(Elements y, std::int32_t* positions, Elements x,
                    const __grid_constant__ PoolShape shape) {
  for_each_index(shape.planes * shape.outputs, [&](std::int64_t i) {
    const Neighborhood window(shape, i, false);
    T greatest = 0;
    std::int32_t place = -1;
    window.for_each([&](std::int64_t position, auto...) {
      const T value = x.load<T>(window.other_plane + position);
      if (place < 0 || value > greatest || value != value) {
        greatest = value;
        place = static_cast<std::int32_t>(position);
      }
    });
    y.store(i, greatest);
    if (positions) positions[i] = place;
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    max_pool_grad_kernel(Elements dx, Elements grad, const std::int32_t* positions,
                         const __grid_constant__ PoolShape shape) {
  for_each_index(shape.planes * shape.inputs, [&](std::int64_t i) {
    const Neighborhood readers(shape, i, true);
    T sum = 0;
    readers.for_each([&](std::int64_t position, auto...) {
      const std::int64_t output = readers.other_plane + position;
      if (positions[output] == readers.position) sum += grad.load<T>(output);
    });
    dx.store(i, sum);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    avg_pool_kernel(Elements y, Elements x, const __grid_constant__ PoolShape shape) {
  for_each_index(shape.planes * shape.outputs, [&](std::int64_t i) {
    const Neighborhood window(shape, i, false);
    T sum = 0;
    window.for_each(
        [&](std::int64_t position, auto...) { sum += x.load<T>(window.other_plane + position); });
    y.store(i, sum / static_cast<T>(shape.divisor(window.at[0], window.at[1], window.at[2])));
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    avg_pool_grad_kernel(Elements dx, Elements grad, const __grid_constant__ PoolShape shape) {
  for_each_index(shape.planes * shape.inputs, [&](std::int64_t i) {
    const Neighborhood readers(shape, i, true);
    T sum = 0;
    readers.for_each([&](std::int64_t position, auto... at) {
      sum += grad.load<T>(readers.other_plane + position) / static_cast<T>(shape.divisor(at...));
    });
    dx.store(i, sum);
  });
}

void max_pool(const Call& call, Context& context) {
  const Operand& x = call.reads[0];
  const Operand& y = call.writes[0];
  with_wide_type(x.dtype, [&]<class T>(T) {
    start(context, grid_for(y.count, context), max_pool_kernel<T>, y,
          static_cast<std::int32_t*>(call.writes[1].data), x,
          PoolShape(x, y, call.params.as<PoolParams>()));
  });
}

void max_pool_grad(const Call& call, Context& context) {
  const Operand& grad = call.reads[0];
  const Operand& dx = call.writes[0];
  with_wide_type(dx.dtype, [&]<class T>(T) {
    start(context, grid_for(dx.count, context), max_pool_grad_kernel<T>, dx, grad,
          static_cast<const std::int32_t*>(call.reads[1].data),
          PoolShape(dx, grad, call.params.as<PoolParams>()));
  });
}

void avg_pool(const Call& call, Context& context) {
  const Operand& x = call.reads[0];
  const Operand& y = call.writes[0];
  with_wide_type(x.dtype, [&]<class T>(T) {
    start(context, grid_for(y.count, context), avg_pool_kernel<T>, y, x,
          PoolShape(x, y, call.params.as<PoolParams>()));
  });
}

void avg_pool_grad(const Call& call, Context& context) {
  const Operand& grad = call.reads[0];
  const Operand& dx = call.writes[0];
  with_wide_type(dx.dtype, [&]<class T>(T) {
    start(context, grid_for(dx.count, context), avg_pool_grad_kernel<T>, dx, grad,
          PoolShape(dx, grad, call.params.as<PoolParams>()));
  });
}

}  // namespace

void add_pooling(Launchers& table) {
  table[Op::MaxPool] = max_pool;
  table[Op::MaxPoolGrad] = max_pool_grad;
  table[Op::AvgPool] = avg_pool;
  table[Op::AvgPoolGrad] = avg_pool_grad;
}

}  // namespace accrue::detail::kernel::cuda
