// Cuts a map into two-dimensional blocks, and stages through the stack whichever operands are not
// contiguous runs of the compute type.
#include "kernels/cpu/map_driver.h"

#include "kernels/cpu/parallel.h"
#include "kernels/families/maps.h"
#include "kernels/walk.h"

namespace accrue::detail::kernel::cpu {
namespace {

constexpr std::int64_t kStageBytes = 6144;  // for each operand; together they fit the L1 cache
constexpr std::int64_t kTransposedColumns = 48;

/// One operand's part of a block.
struct Plane {
  std::byte* data;
  ScalarType dtype;
  std::int64_t row_stride;
  std::int64_t stride;

  std::byte* at(std::int64_t offset) const {
    return data + offset * static_cast<std::int64_t>(elementSize(dtype));
  }
};

Plane plane_of(const Operand& operand, std::int64_t row_stride = 0, std::int64_t stride = 0) {
  const void* data = operand.in_memory() ? operand.data : &operand.value;
  return {static_cast<std::byte*>(const_cast<void*>(data)), operand.dtype, row_stride, stride};
}

void copy_block(const Movers& movers, const Plane& to, const Plane& from, std::int64_t rows,
                std::int64_t columns) {
  const Converter convert = movers.converter(to.dtype, from.dtype);
  if (from.stride > 1 && from.row_stride == 1 && rows > 1) {
    if (to.dtype == from.dtype && to.stride == 1 && isFloatingType(to.dtype) &&
        to.dtype != kFloat64) {
      const Transposer transpose =
          to.dtype == kFloat32 ? movers.transpose_floats : movers.transpose_halves;
      return transpose(to.data, to.row_stride, from.data, from.stride, rows, columns);
    }
    for (std::int64_t c = 0; c < columns; ++c) {
      convert(to.at(c * to.stride), to.row_stride, from.at(c * from.stride), 1, rows);
    }
    return;
  }
  for (std::int64_t r = 0; r < rows; ++r) {
    convert(to.at(r * to.row_stride), to.stride, from.at(r * from.row_stride), from.stride,
            columns);
  }
}

/// Columns follow the output's memory. Rows follow that of a transposed input, if there is one, so
/// that a block uses whole cache lines of both.
class Blocks {
 public:
  explicit Blocks(std::span<const Operand* const> operands) : operands_(operands) {
    const Walk walk(operands);
    int across = 1;
    for (int k = 1; k < std::ssize(operands); ++k) {
      for (int d = 1; d < walk.rank() && walk.stride(k) > 1; ++d) {
        if (walk.dim(d).strides[k] != 1) continue;
        across = d;
        transposed_ = true;
      }
    }
    columns_ = walk.dim(0);
    for (int d = 1; d < walk.rank(); ++d) {
      if (d == across) {
        rows_ = walk.dim(d);
      } else {
        outer_.add_outer(walk.dim(d));
      }
    }
  }

  bool transposed() const { return transposed_; }
  std::int64_t stride(int operand) const { return columns_.strides[operand]; }

  /// Calls visit(planes, rows, columns) for blocks of at most `limit` elements, in parallel for
  /// every `tile` elements.
  template <class Visit>
  void for_each(std::int64_t limit, std::int64_t tile, const Visit& visit) const {
    if (outer_.count() == 1 && rows_.size * columns_.size <= limit) {
      return visit_at({}, 0, 0, rows_.size, columns_.size, visit);
    }
    const std::int64_t widest =
        transposed_ ? std::max(kTransposedColumns, limit / rows_.size) : limit;
    const std::int64_t width = std::min(columns_.size, widest);
    const std::int64_t height = std::min(rows_.size, limit / width);
    const std::int64_t wide = ceil_div(columns_.size, width);
    const std::int64_t high = ceil_div(rows_.size, height);
    const std::int64_t blocks = wide * high * outer_.count();
    parallel_for(blocks, ceil_div(tile, width * height), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t block = begin; block < end; ++block) {
        const std::int64_t column = block % wide * width;
        const std::int64_t row = block / wide % high * height;
        visit_at(outer_.offsets(block / wide / high), row, column,
                 std::min(height, rows_.size - row), std::min(width, columns_.size - column),
                 visit);
      }
    });
  }

 private:
  template <class Visit>
  void visit_at(const Walk::Offsets& offsets, std::int64_t row, std::int64_t column,
                std::int64_t rows, std::int64_t columns, const Visit& visit) const {
    Plane planes[1 + kMaxArguments];
    for (std::size_t k = 0; k < operands_.size(); ++k) {
      Plane& plane = planes[k] = plane_of(*operands_[k], rows_.strides[k], columns_.strides[k]);
      plane.data = plane.at(offsets[k] + row * plane.row_stride + column * plane.stride);
    }
    visit(planes, rows, columns);
  }

  std::span<const Operand* const> operands_;
  Walk::Dim columns_{};
  Walk::Dim rows_{1, {}};
  Walk outer_;
  bool transposed_ = false;
};

class Mapper {
 public:
  Mapper(const Call& call, const MapLoops& loops, MapLoop loop)
      : movers_(*loops.movers),
        loop_(loop),
        compute_(call.compute),
        arguments_(loops.arguments),
        tile_(map_tile(loops.traits)) {
    operands_[0] = call.writes.data();
    for (int k = 0; k < arguments_; ++k) {
      if (const Operand& in = call.reads[k]; is_single(in)) {
        set_single(k, in.dtype, plane_of(in).data);
      } else {
        operands_[1 + k] = &in;
      }
    }
  }

  void run() const {
    const std::int64_t count = operands_[0]->count;
    bool flat = true;
    for (int k = 0; k <= arguments_; ++k) {
      flat = flat && (!operands_[k]->in_memory() || is_flat(*operands_[k], compute_, count));
    }
    if (flat) return run_flat(count);

    const Blocks blocks({operands_, static_cast<std::size_t>(1 + arguments_)});
    unsigned staged = 0;
    for (int k = 0; k <= arguments_; ++k) {
      if (operands_[k]->dtype != compute_ || blocks.stride(k) > 1) staged |= 1U << k;
    }
    const auto room = kStageBytes / static_cast<std::int64_t>(elementSize(compute_));
    blocks.for_each(staged != 0 ? room : tile_, tile_,
                    [&](Plane* planes, std::int64_t rows, std::int64_t columns) {
                      run_block(planes, staged, rows, columns);
                    });
  }

 private:
  static constexpr std::int64_t kSequences = 4;
  static constexpr std::int64_t kTurn = 64;

  // An input of one value is converted once, and then acts as a constant of the compute type.
  void set_single(int k, ScalarType type, const void* from) {
    Operand& single = singles_[k];
    single.kind = Operand::Kind::Constant;
    single.dtype = compute_;
    movers_.converter(compute_, type)(&single.value, 0, from, 0, 1);
    operands_[1 + k] = &single;
  }

  void run_flat(std::int64_t count) const {
    const bool from_memory = tile_ == kTileWork && gains_from_sequences(count);
    parallel_for(count, tile_, [=, this](std::int64_t begin, std::int64_t end) {
      if (!from_memory || end - begin != kTileWork) return run_range(begin, end - begin);
      constexpr std::int64_t kPart = kTileWork / kSequences;
      for (std::int64_t first = begin; first < begin + kPart; first += kTurn) {
        for (std::int64_t s = 0; s < kSequences; ++s) run_range(first + s * kPart, kTurn);
      }
    });
  }

  void run_range(std::int64_t begin, std::int64_t count) const {
    MapRun run{element(*operands_[0], begin), {}, 0, count};
    for (int k = 0; k < arguments_; ++k) {
      const Operand& in = *operands_[1 + k];
      run.in[k] = in.in_memory() ? element(in, begin) : &in.value;
      if (!in.in_memory()) run.repeated |= 1U << k;
    }
    loop_(run);
  }

  void run_block(Plane* planes, unsigned staged, std::int64_t rows, std::int64_t columns) const {
    alignas(64) std::byte stages[1 + kMaxArguments][kStageBytes];
    const Plane out = planes[0];
    if ((staged & 1U) != 0) planes[0] = {stages[0], compute_, columns, 1};
    MapRun run{planes[0].data, {}, 0, columns};
    bool gapless = planes[0].row_stride == columns;
    for (int k = 1; k <= arguments_; ++k) {
      Plane& in = planes[k];
      if ((staged >> k & 1U) != 0) {
        // What is broadcast stays so, and is converted once.
        const std::int64_t width = in.stride == 0 ? 1 : columns;
        const Plane stage{stages[k], compute_, in.row_stride == 0 ? 0 : width,
                          in.stride == 0 ? 0 : 1};
        copy_block(movers_, stage, in, in.row_stride == 0 ? 1 : rows, width);
        in = stage;
      }
      if (in.stride == 0) run.repeated |= 1U << (k - 1);
      gapless = gapless && in.row_stride == in.stride * columns;
    }
    if (gapless) run.count *= rows;
    std::int64_t steps[1 + kMaxArguments] = {};  // in bytes
    for (int k = 0; k <= arguments_; ++k) {
      steps[k] = planes[k].row_stride * static_cast<std::int64_t>(elementSize(compute_));
      if (k > 0) run.in[k - 1] = planes[k].data;
    }
    loop_(run);
    for (std::int64_t r = 1; r < rows && !gapless; ++r) {
      run.out = static_cast<std::byte*>(run.out) + steps[0];
      for (int k = 0; k < kMaxArguments; ++k)
        run.in[k] = static_cast<const std::byte*>(run.in[k]) + steps[1 + k];
      loop_(run);
    }
    if ((staged & 1U) != 0) copy_block(movers_, out, planes[0], rows, columns);
  }

  const Movers& movers_;
  MapLoop loop_;
  ScalarType compute_;
  int arguments_;
  std::int64_t tile_;
  const Operand* operands_[1 + kMaxArguments] = {};
  Operand singles_[kMaxArguments];
};

}  // namespace

bool is_single(const Operand& operand) {
  if (operand.kind != Operand::Kind::Strided) return operand.count == 1;
  for (int d = 0; d < operand.rank; ++d) {
    if (operand.sizes[d] != 1 && operand.strides[d] != 0) return false;
  }
  return operand.count != 0;
}

Status run_map(const Call& call, const MapLoops& loops) noexcept {
  MapLoop loop = nullptr;
  if (call.compute == kFloat32) loop = loops.f32;
  if (call.compute == kFloat64) loop = loops.f64;
  if (call.compute == kInt64) loop = integer_loop(loops.op);
  if (loop == nullptr) return {Status::Unsupported};
  if (call.writes[0].count != 0) Mapper(call, loops, loop).run();
  return {};
}

Status run_copy(const Call& call, const Movers& movers) noexcept {
  const Operand& out = call.writes[0];
  const Operand& in = call.reads[0];
  if (out.count == 0 || (in.in_memory() && in.data == out.data)) return {};
  const bool single = is_single(in);
  if (out.kind == Operand::Kind::Contiguous && (single || is_flat(in, in.dtype, out.count))) {
    const Converter convert = movers.converter(out.dtype, in.dtype);
    const Plane from = plane_of(in, 0, single ? 0 : 1);
    parallel_for(out.count, 2 * kTileWork, [&](std::int64_t begin, std::int64_t end) {
      convert(element(out, begin), 1, from.at(begin * from.stride), from.stride, end - begin);
    });
    return {};
  }
  const Operand* const operands[] = {&out, &in};
  const Blocks blocks(operands);
  const auto room = kStageBytes / static_cast<std::int64_t>(elementSize(out.dtype));
  blocks.for_each(blocks.transposed() ? room : kTileWork, kTileWork,
                  [&](const Plane* planes, std::int64_t rows, std::int64_t columns) {
                    // Rows a large power of two apart compete for the same cache sets, so each is
                    // written whole.
                    if (blocks.transposed() && planes[0].row_stride % 512 == 0) {
                      alignas(64) std::byte memory[kStageBytes];
                      const Plane stage{memory, out.dtype, columns, 1};
                      copy_block(movers, stage, planes[1], rows, columns);
                      copy_block(movers, planes[0], stage, rows, columns);
                    } else {
                      copy_block(movers, planes[0], planes[1], rows, columns);
                    }
                  });
  return {};
}

}  // namespace accrue::detail::kernel::cpu
