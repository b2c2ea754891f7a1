// Pooling and its gradients. Each lane of a vector takes one plane, so that windows of any size,
// stride and dilation are read with whole loads. A band of rows at a time is transposed into that
// layout, and its results are transposed back.
#include "kernels/cpu/rows/driver-inl.h"
#include "kernels/functors/pool_shape.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

/// The same consecutive elements of neighbouring planes.
struct Strip {
  std::int64_t offset;  ///< Of the first plane's first element.
  std::int64_t plane_size;
  std::int64_t planes;
  std::int64_t count;
};

/// Copies a strip to `count` vectors. `spare` has as much room.
template <class T>
void to_lanes(const Operand& from, Strip strip, T* lanes, void* spare) {
  constexpr std::int64_t kLanes = Vec<T>::kLanes;
  const auto [offset, plane_size, planes, count] = strip;
  const std::int64_t all = count * kLanes;
  if constexpr (std::is_same_v<T, double>) {
    if (planes < kLanes) std::fill_n(lanes, all, 0.0);
    for (std::int64_t p = 0; p < planes; ++p) {
      converter(kFloat64, kFloat64)(lanes + p, kLanes, element(from, offset + p * plane_size), 1,
                                    count);
    }
  } else {
    const bool is_half = from.dtype != kFloat32;
    void* const to = is_half ? spare : lanes;
    if (planes < kLanes) std::memset(to, 0, all * elementSize(from.dtype));
    (is_half ? kMovers.transpose_halves : kMovers.transpose_floats)(
        to, kLanes, element(from, offset), plane_size, count, planes);
    if (is_half) converter(kFloat32, from.dtype)(lanes, 1, spare, 1, all);
  }
}

/// The reverse, from vectors of numbers or of positions.
template <class T>
void from_lanes(const Operand& to, Strip strip, const T* lanes, void* spare) {
  constexpr std::int64_t kLanes = Vec<hwy::MakeFloat<T>>::kLanes;
  const auto [offset, plane_size, planes, count] = strip;
  if constexpr (sizeof(T) == 8) {
    for (std::int64_t p = 0; p < planes; ++p) {
      converter(to.dtype, scalar_type_of<T>())(element(to, offset + p * plane_size), 1, lanes + p,
                                               kLanes, count);
    }
  } else if (to.dtype == scalar_type_of<T>()) {
    // This only moves bits, so it serves for positions too.
    kMovers.transpose_floats(element(to, offset), plane_size, lanes, kLanes, planes, count);
  } else {
    converter(to.dtype, kFloat32)(spare, 1, lanes, 1, count * kLanes);
    kMovers.transpose_halves(element(to, offset), plane_size, spare, kLanes, planes, count);
  }
}

/// Says, for each element of a plane that is written, which elements of the plane that is read go
/// into it. Rows are the places along the outermost dimension.
class Windows {
 public:
  /// With `is_gradient`, the input's plane is the one that is written.
  Windows(const PoolShape& shape, bool is_gradient)
      : rows_(shape.axes[0]), is_gradient_(is_gradient) {
    for (int d = 0; d < kMaxPoolRank; ++d) {
      const PoolAxis& axis = shape.axes[d];
      read_[d] = is_gradient ? axis.outputs : axis.inputs;
      written_[d] = is_gradient ? axis.inputs : axis.outputs;
      steps_[d] = axis.window.dilation;
    }
    const Scratch<PoolRange> scratch(written_[1] + written_[2]);
    if (!scratch) {
      status = scratch.failure();
      return;
    }
    within_row_ = scratch.data();
    PoolRange* next = scratch.data();
    for (int d = 1; d < kMaxPoolRank; ++d) {
      for (std::int64_t i = 0; i < written_[d]; ++i) *next++ = range(shape.axes[d], i);
    }
  }

  std::int64_t read_rows() const { return read_[0]; }
  std::int64_t read_row_size() const { return read_[1] * read_[2]; }
  std::int64_t written_rows() const { return written_[0]; }
  std::int64_t written_row_size() const { return written_[1] * written_[2]; }

  PoolRange rows_read_for(PoolRange rows) const {
    // After a dilated window that starts in the padding, the next may read an earlier row.
    const std::int64_t first = range(rows_, rows.first).first;
    return {first < steps_[0] ? 0 : first, range(rows_, rows.end - 1).end};
  }

  /// Calls visit(window) for the elements of these rows, in order.
  template <class Visit>
  HWY_INLINE void for_each(PoolRange rows, const Visit& visit) const {
    const Windows self = *this;  // A copy, which the stores cannot alias.
    for (std::int64_t a = rows.first; a < rows.end; ++a) {
      const PoolRange deep = range(rows_, a);
      for (std::int64_t b = 0; b < self.written_[1]; ++b) {
        for (std::int64_t c = 0; c < self.written_[2]; ++c) {
          visit(Window{self, deep, self.within_row_[b], self.within_row_[self.written_[1] + c]});
        }
      }
    }
  }

  struct Window {
    std::int64_t first() const { return position(deep.first, high.first, wide.first); }

    /// Calls visit(position) in row-major order.
    template <class Visit>
    HWY_INLINE void for_each(const Visit& visit) const {
      for (std::int64_t a = deep.first; a < deep.end; a += all.steps_[0]) {
        for (std::int64_t b = high.first; b < high.end; b += all.steps_[1]) {
          for (std::int64_t c = wide.first; c < wide.end; c += all.steps_[2]) {
            visit(position(a, b, c));
          }
        }
      }
    }

    std::int64_t position(std::int64_t a, std::int64_t b, std::int64_t c) const {
      return (a * all.read_[1] + b) * all.read_[2] + c;
    }

    const Windows& all;
    PoolRange deep, high, wide;
  };

  Status status;

 private:
  PoolRange range(const PoolAxis& axis, std::int64_t i) const {
    return is_gradient_ ? axis.readers(i) : axis.reads(i);
  }

  PoolAxis rows_;
  bool is_gradient_;
  std::int64_t read_[kMaxPoolRank];
  std::int64_t written_[kMaxPoolRank];
  std::int64_t steps_[kMaxPoolRank];
  const PoolRange* within_row_ = nullptr;  // Those of the second dimension, then of the third.
};

/// Some rows of the planes that one vector holds.
template <class T>
struct Band {
  T* at(std::int64_t position) const { return in + (position - first) * Vec<T>::kLanes; }

  PoolRange read_rows;
  PoolRange rows;
  Strip written;
  std::int64_t first;  ///< The position of the first element that is read.
  T* in;
  T* out;
  void* spare;  ///< As much room as `out`, which the body may use until it returns.
};

/// Calls body(band) to compute each band of the call's first output from its first input.
template <class T, class Body>
Status for_each_band(const Call& call, const Windows& windows, const Body& body) {
  constexpr std::int64_t kLanes = Vec<T>::kLanes;
  constexpr std::int64_t kBandVectors = 1024;
  if (windows.status.code != Status::Ok || call.writes[0].count == 0) return windows.status;
  const std::int64_t rows = windows.written_rows();
  const std::int64_t read_size = windows.read_rows() * windows.read_row_size();
  const std::int64_t written_size = rows * windows.written_row_size();
  const std::int64_t planes = call.writes[0].count / written_size;
  const std::int64_t row_cost = ceil_div(std::max(read_size, written_size), rows);
  const std::int64_t height = std::min(ceil_div(kBandVectors, row_cost), rows);
  const std::int64_t bands = ceil_div(rows, height);
  const auto rows_of = [=](std::int64_t band) {
    return PoolRange{band * height, std::min((band + 1) * height, rows)};
  };
  std::int64_t most = height * windows.written_row_size();
  for (std::int64_t band = 0; band < bands; ++band) {
    const PoolRange read = windows.rows_read_for(rows_of(band));
    most = std::max(most, (read.end - read.first) * windows.read_row_size());
  }

  return parallel_for_with_room<T>(
      ceil_div(planes, kLanes) * bands, items_per_tile(height * row_cost * kLanes),
      3 * most * kLanes, [&](std::int64_t begin, std::int64_t end, T* room) HWY_ATTR {
        for (std::int64_t task = begin; task < end; ++task) {
          const std::int64_t plane = task / bands * kLanes;
          const auto strip = [&](PoolRange range, std::int64_t row_size, std::int64_t size) {
            return Strip{plane * size + range.first * row_size, size,
                         std::min(kLanes, planes - plane), (range.end - range.first) * row_size};
          };
          const PoolRange own = rows_of(task % bands);
          const PoolRange read = windows.rows_read_for(own);
          const Band<T> band{read,
                             own,
                             strip(own, windows.written_row_size(), written_size),
                             read.first * windows.read_row_size(),
                             room,
                             room + most * kLanes,
                             room + 2 * most * kLanes};
          to_lanes(call.reads[0], strip(read, windows.read_row_size(), read_size), band.in,
                   band.spare);
          body(band);
          from_lanes(call.writes[0], band.written, band.out, band.spare);
        }
      });
}

template <class T>
Status max_pool(const Call& call) {
  using V = Vec<T>;
  using Position = hwy::MakeSigned<T>;
  const Windows windows({call.reads[0], call.writes[0], call.params.as<PoolParams>()}, false);
  return for_each_band<T>(call, windows, [&](const Band<T> band) HWY_ATTR {
    const hn::ScalableTag<Position> tag;
    auto* const positions = static_cast<Position*>(band.spare);
    std::int64_t done = 0;
    windows.for_each(band.rows, [&](const Windows::Window window) HWY_ATTR {
      V greatest(-std::numeric_limits<T>::infinity());
      auto place = hn::Set(tag, static_cast<Position>(window.first()));
      window.for_each([&](std::int64_t position) HWY_ATTR {
        const V value = load(band.at(position));
        const Mask<T> wins = (value > greatest) | is_nan(value);
        greatest = select(wins, value, greatest);
        place = hn::IfThenElse(hn::RebindMask(tag, wins.raw),
                               hn::Set(tag, static_cast<Position>(position)), place);
      });
      store(greatest, band.out + done);
      hn::StoreU(place, tag, positions + done);
      done += V::kLanes;
    });
    if (call.writes[1].present()) from_lanes(call.writes[1], band.written, positions, nullptr);
  });
}

template <class T>
Status max_pool_grad(const Call& call) {
  const Operand& dx = call.writes[0];
  const PoolShape shape(dx, call.reads[0], call.params.as<PoolParams>());
  const std::int64_t inputs = shape.inputs;
  const std::int64_t outputs = shape.outputs;
  const std::int64_t stage = dx.dtype == scalar_type_of<T>() ? 0 : 1;
  return parallel_for_with_room<T>(
      shape.planes, items_per_tile(inputs + outputs), stage * (inputs + outputs),
      [&](std::int64_t begin, std::int64_t end, T* room) {
        for (std::int64_t plane = begin; plane < end; ++plane) {
          const T* grad =
              read_run(call.reads[0], plane * outputs, 1, outputs, room + stage * inputs);
          const auto* positions =
              static_cast<const std::int32_t*>(element(call.reads[1], plane * outputs));
          T* const sums = result_run(dx, plane * inputs, room);
          std::fill_n(sums, inputs, T());
          for (std::int64_t i = 0; i < outputs; ++i) sums[positions[i]] += grad[i];
          write_run(dx, plane * inputs, 1, inputs, sums);
        }
      });
}

/// Divides the vectors for these rows of the result by their windows' divisors.
template <class T>
void divide_rows(const PoolShape shape, PoolRange rows, T* lanes) {
  for (std::int64_t a = rows.first; a < rows.end; ++a) {
    for (std::int64_t b = 0; b < shape.axes[1].outputs; ++b) {
      for (std::int64_t c = 0; c < shape.axes[2].outputs; ++c, lanes += Vec<T>::kLanes) {
        store(load(lanes) / Vec<T>(shape.divisor(a, b, c)), lanes);
      }
    }
  }
}

/// The gradient divides first, and then sums over the windows that hold an input.
template <class T, bool kIsGradient>
Status avg_pool(const Call& call) {
  const Operand& from = call.reads[0];
  const Operand& to = call.writes[0];
  const PoolShape shape(kIsGradient ? to : from, kIsGradient ? from : to,
                        call.params.as<PoolParams>());
  const Windows windows(shape, kIsGradient);
  return for_each_band<T>(call, windows, [&](const Band<T> band) HWY_ATTR {
    if (kIsGradient) divide_rows(shape, band.read_rows, band.in);
    T* next = band.out;
    windows.for_each(band.rows, [&](const Windows::Window window) HWY_ATTR {
      Vec<T> sum;
      window.for_each([&](std::int64_t position) HWY_ATTR { sum = sum + load(band.at(position)); });
      store(sum, next);
      next += Vec<T>::kLanes;
    });
    if (!kIsGradient) divide_rows(shape, band.rows, band.out);
  });
}

}  // namespace

void add_pooling(Table& table) {
  table[Op::MaxPool] = in_wide_type<max_pool<float>, max_pool<double>>;
  table[Op::MaxPoolGrad] = in_wide_type<max_pool_grad<float>, max_pool_grad<double>>;
  table[Op::AvgPool] = in_wide_type<avg_pool<float, false>, avg_pool<double, false>>;
  table[Op::AvgPoolGrad] = in_wide_type<avg_pool<float, true>, avg_pool<double, true>>;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
