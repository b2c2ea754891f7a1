// Max and average pooling. Given the positions of the maxima, both are linear, so each and its
// transpose are each other's gradient.
#include <accrue/ops/pooling.h>

#include <algorithm>

#include "kernels/families/pooling.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/rows.h"

namespace accrue {

using namespace detail;

namespace {

/// One call, checked.
struct Pooling {
  const char* op;
  const char* node;  ///< The name of its result's grad_fn.
  kernel::PoolParams params{};
  Shape input_sizes{};
  Shape output_sizes{};

  std::size_t first_dim() const { return input_sizes.size() - params.rank; }
  IntArrayRef plane() const { return IntArrayRef(input_sizes).slice(first_dim()); }
};

struct WindowArguments {
  IntArrayRef kernel_size, stride, padding, dilation;
  bool ceil_mode;
};

Pooling pooling_of(const char* op, const char* node, int rank, const Tensor& x) {
  const TensorImpl& self = floating_impl(op, x);
  const auto dims = static_cast<int>(self.rank());
  ACCRUE_CHECK(dims == rank + 1 || dims == rank + 2, op, ": the input is ", Describe{x},
               ", but must have ", rank + 2, " dimensions, or ", rank + 1, " without a batch.");
  Pooling pooling{op, node, {}, self.sizes, self.sizes};
  pooling.params.rank = rank;
  ACCRUE_CHECK(std::ranges::count(pooling.plane(), 0) == 0, op, ": the input, ", Describe{x},
               ", is empty along a dimension that is pooled.");
  return pooling;
}

/// The value of a setting for pooled dimension `d`.
std::int32_t setting_of(const Pooling& pooling, const char* name, IntArrayRef values, int d,
                        int least) {
  const int rank = pooling.params.rank;
  ACCRUE_CHECK(values.size() == 1 || std::ssize(values) == rank, pooling.op, ": ", name, " is ",
               values, ", but needs one value", rank > 1 ? concat({" or ", rank}) : "", ".");
  const std::int64_t value = values[values.size() == 1 ? 0 : d];
  ACCRUE_CHECK(value >= least && value <= INT32_MAX, pooling.op, ": ", name, " is ", values,
               ", but must be in [", least, ", 2^31).");
  return static_cast<std::int32_t>(value);
}

/// Less than 1 if no window fits.
std::int64_t count_windows(std::int64_t inputs, kernel::PoolWindow window, bool ceil_mode) {
  const auto [size, stride, padding, dilation] = window;
  const std::int64_t reach = std::int64_t{size - 1} * dilation + 1;
  const std::int64_t room =
      inputs + 2 * std::int64_t{padding} - reach + (ceil_mode ? stride - 1 : 0);
  if (room < 0) return 0;
  const std::int64_t last = room / stride;
  // No window starts in the padding at the end.
  return last * stride < inputs + padding ? last + 1 : last;
}

/// Whether the dilation takes a window from the padding at the start right over the input.
bool misses_input(std::int64_t inputs, kernel::PoolWindow window, std::int64_t count) {
  for (std::int64_t i = 0; window.dilation > inputs && i < count; ++i) {
    const std::int64_t before = window.padding - i * window.stride;
    if (before <= 0) break;
    if (kernel::ceil_div(before, window.dilation) * window.dilation - before >= inputs) return true;
  }
  return false;
}

Pooling sliding(const char* op, const char* node, int rank, const Tensor& x,
                const WindowArguments& given) {
  Pooling pooling = pooling_of(op, node, rank, x);
  for (int d = 0; d < rank; ++d) {
    kernel::PoolWindow& window = pooling.params.windows[d];
    window.size = setting_of(pooling, "kernel_size", given.kernel_size, d, 1);
    window.stride =
        given.stride.empty() ? window.size : setting_of(pooling, "stride", given.stride, d, 1);
    window.padding = setting_of(pooling, "padding", given.padding, d, 0);
    window.dilation = setting_of(pooling, "dilation", given.dilation, d, 1);
    ACCRUE_CHECK(window.padding <= window.size / 2, op, ": padding ", given.padding,
                 " is more than half of kernel_size ", given.kernel_size, ".");

    const std::int64_t inputs = pooling.plane()[d];
    const std::int64_t count = count_windows(inputs, window, given.ceil_mode);
    ACCRUE_CHECK(count > 0 && !misses_input(inputs, window, count), op, ": the input, ",
                 Describe{x}, ", is too small for kernel_size ", given.kernel_size,
                 " with padding ", given.padding,
                 window.dilation > 1 ? concat({" and dilation ", given.dilation}) : "", ".");
    pooling.output_sizes[pooling.first_dim() + d] = count;
  }
  return pooling;
}

Pooling adaptive(const char* op, const char* node, int rank, const Tensor& x,
                 IntArrayRef output_size) {
  Pooling pooling = pooling_of(op, node, rank, x);
  ACCRUE_CHECK(std::ssize(output_size) == rank, op, ": output_size is ", output_size,
               ", but its length must be ", rank, ".");
  for (int d = 0; d < rank; ++d) {
    pooling.output_sizes[pooling.first_dim() + d] =
        setting_of(pooling, "output_size", output_size, d, 0);
  }
  return pooling;
}

/// The elements of `x` at `positions` in their planes.
Tensor at_positions(const Pooling& pooling, const Tensor& x, const Tensor& positions) {
  Shape sizes = pooling.input_sizes;
  std::fill(sizes.begin() + pooling.first_dim(), sizes.end(), 1);
  const Tensor planes = arange(product(sizes), positions.options().dtype(kInt64)).view(sizes);
  const Tensor index = planes * product(pooling.plane()) + positions;
  return x.flatten().index_select(0, index.flatten()).view(pooling.output_sizes);
}

/// Zeros like the input, with each of `values` added at its position.
Tensor to_positions(const Pooling& pooling, const Tensor& values, const Tensor& positions) {
  Tensor out = allocate(pooling.op, pooling.input_sizes, values.dtype(), values.device());
  launch(pooling.op, Op::MaxPoolGrad, {operand(out)},
         {operand(packed(pooling.op, values, values.dtype())), operand(positions)}, pooling.params);
  if (Recorder rec{out, values}) {
    rec.attach("MaxPoolBackwardBackward0", [pooling, saved = rec.save_constant(positions)](
                                               const Tensor& grad, InputGrads& grads) {
      grads[0] = at_positions(pooling, grad, grads.load(saved));
    });
  }
  return out;
}

/// The second result is undefined unless `with_indices`.
std::tuple<Tensor, Tensor> maxima(const Pooling& pooling, const Tensor& x, bool with_indices) {
  const char* const op = pooling.op;
  ACCRUE_CHECK(product(pooling.plane()) <= INT32_MAX, op, ": a channel of ", Describe{x},
               " has 2^31 elements or more. Pool it in parts.");
  Tensor out = allocate(op, pooling.output_sizes, x.dtype(), x.device());
  Recorder rec{out, x};
  const Tensor positions =
      rec || with_indices ? allocate(op, pooling.output_sizes, kInt32, x.device()) : Tensor();
  launch(op, Op::MaxPool, {operand(out), operand(positions)}, {operand(packed(op, x, x.dtype()))},
         pooling.params);
  if (rec) {
    rec.attach(pooling.node, [pooling, saved = rec.save_constant(positions)](const Tensor& grad,
                                                                             InputGrads& grads) {
      grads[0] = to_positions(pooling, grad, grads.load(saved));
    });
  }
  return {out, with_indices ? positions.to(kInt64) : Tensor()};
}

/// With `transposed`, this takes the gradient of the averages to that of the input.
Tensor averages(const Pooling& pooling, const Tensor& x, bool transposed = false) {
  const char* const op = pooling.op;
  Tensor out =
      allocate(op, transposed ? pooling.input_sizes : pooling.output_sizes, x.dtype(), x.device());
  launch(op, transposed ? Op::AvgPoolGrad : Op::AvgPool, {operand(out)},
         {operand(packed(op, x, x.dtype()))}, pooling.params);
  if (Recorder rec{out, x}) {
    rec.attach(transposed ? "AvgPoolBackwardBackward0" : pooling.node,
               [pooling, transposed](const Tensor& grad, InputGrads& grads) {
                 grads[0] = averages(pooling, grad, !transposed);
               });
  }
  return out;
}

std::tuple<Tensor, Tensor> max_pool(const char* op, int rank, const Tensor& x,
                                    const WindowArguments& given, bool with_indices) {
  const char* node = rank == 3 ? "MaxPool3DWithIndicesBackward0" : "MaxPool2DWithIndicesBackward0";
  return maxima(sliding(op, node, rank, x, given), x, with_indices);
}

Tensor avg_pool(const char* op, int rank, const Tensor& x, const WindowArguments& given,
                bool count_include_pad, std::optional<std::int64_t> divisor) {
  const char* node = rank == 3 ? "AvgPool3DBackward0" : "AvgPool2DBackward0";
  Pooling pooling = sliding(op, node, rank, x, given);
  ACCRUE_CHECK(divisor != 0, op, ": divisor_override is 0. Leave it out to divide by the count.");
  pooling.params.divisor = divisor.value_or(0);
  pooling.params.counts_padding = count_include_pad;
  return averages(pooling, x);
}

Tensor adaptive_avg_pool(const char* op, int rank, const Tensor& x, IntArrayRef output_size) {
  const char* node = rank == 3 ? "AdaptiveAvgPool3DBackward0" : "AdaptiveAvgPool2DBackward0";
  const Pooling pooling = adaptive(op, node, rank, x, output_size);
  if (std::ranges::count(output_size, 1) < rank) return averages(pooling, x);
  // One window is a reduction, whose error grows more slowly with its length.
  constexpr std::int64_t kLastDims[] = {-1, -2, -3};
  return x.contiguous().mean(IntArrayRef(kLastDims, rank), /*keepdim=*/true);
}

std::tuple<Tensor, Tensor> adaptive_max_pool(const char* op, int rank, const Tensor& x,
                                             IntArrayRef output_size) {
  const char* node = rank == 3 ? "AdaptiveMaxPool3DBackward0" : "AdaptiveMaxPool2DBackward0";
  return maxima(adaptive(op, node, rank, x, output_size), x, /*with_indices=*/true);
}

}  // namespace

Tensor max_pool1d(const Tensor& x, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  IntArrayRef dilation, bool ceil_mode) {
  return std::get<0>(
      max_pool("max_pool1d", 1, x, {kernel_size, stride, padding, dilation, ceil_mode}, false));
}

Tensor max_pool2d(const Tensor& x, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  IntArrayRef dilation, bool ceil_mode) {
  return std::get<0>(
      max_pool("max_pool2d", 2, x, {kernel_size, stride, padding, dilation, ceil_mode}, false));
}

Tensor max_pool3d(const Tensor& x, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  IntArrayRef dilation, bool ceil_mode) {
  return std::get<0>(
      max_pool("max_pool3d", 3, x, {kernel_size, stride, padding, dilation, ceil_mode}, false));
}

std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& x, IntArrayRef kernel_size,
                                                   IntArrayRef stride, IntArrayRef padding,
                                                   IntArrayRef dilation, bool ceil_mode) {
  return max_pool("max_pool1d_with_indices", 1, x,
                  {kernel_size, stride, padding, dilation, ceil_mode}, true);
}

std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& x, IntArrayRef kernel_size,
                                                   IntArrayRef stride, IntArrayRef padding,
                                                   IntArrayRef dilation, bool ceil_mode) {
  return max_pool("max_pool2d_with_indices", 2, x,
                  {kernel_size, stride, padding, dilation, ceil_mode}, true);
}

std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& x, IntArrayRef kernel_size,
                                                   IntArrayRef stride, IntArrayRef padding,
                                                   IntArrayRef dilation, bool ceil_mode) {
  return max_pool("max_pool3d_with_indices", 3, x,
                  {kernel_size, stride, padding, dilation, ceil_mode}, true);
}

Tensor avg_pool1d(const Tensor& x, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  bool ceil_mode, bool count_include_pad) {
  return avg_pool("avg_pool1d", 1, x, {kernel_size, stride, padding, 1, ceil_mode},
                  count_include_pad, {});
}

Tensor avg_pool2d(const Tensor& x, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  bool ceil_mode, bool count_include_pad,
                  std::optional<std::int64_t> divisor_override) {
  return avg_pool("avg_pool2d", 2, x, {kernel_size, stride, padding, 1, ceil_mode},
                  count_include_pad, divisor_override);
}

Tensor avg_pool3d(const Tensor& x, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  bool ceil_mode, bool count_include_pad,
                  std::optional<std::int64_t> divisor_override) {
  return avg_pool("avg_pool3d", 3, x, {kernel_size, stride, padding, 1, ceil_mode},
                  count_include_pad, divisor_override);
}

Tensor adaptive_avg_pool1d(const Tensor& x, IntArrayRef output_size) {
  return adaptive_avg_pool("adaptive_avg_pool1d", 1, x, output_size);
}

Tensor adaptive_avg_pool2d(const Tensor& x, IntArrayRef output_size) {
  return adaptive_avg_pool("adaptive_avg_pool2d", 2, x, output_size);
}

Tensor adaptive_avg_pool3d(const Tensor& x, IntArrayRef output_size) {
  return adaptive_avg_pool("adaptive_avg_pool3d", 3, x, output_size);
}

std::tuple<Tensor, Tensor> adaptive_max_pool1d(const Tensor& x, IntArrayRef output_size) {
  return adaptive_max_pool("adaptive_max_pool1d", 1, x, output_size);
}

std::tuple<Tensor, Tensor> adaptive_max_pool2d(const Tensor& x, IntArrayRef output_size) {
  return adaptive_max_pool("adaptive_max_pool2d", 2, x, output_size);
}

std::tuple<Tensor, Tensor> adaptive_max_pool3d(const Tensor& x, IntArrayRef output_size) {
  return adaptive_max_pool("adaptive_max_pool3d", 3, x, output_size);
}

}  // namespace accrue
