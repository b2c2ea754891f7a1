// See operands-inl.h.
#include "kernels/cpu/gemm/bfloat16.h"
#include "kernels/cpu/gemm/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

using gemm::kPairPanel;

/// A Block of floats, on the register tiles of tile-inl.h. Its strips differ by one row at most.
void multiply_floats(const gemm::Block& p) {
  const Index count = ceil_div(p.rows, kTileRows);
  const Index whole = p.columns / kPanel * kPanel;
  const Index taller = p.rows % count;
  Index row = 0;
  for (const bool tall : {true, false}) {
    const Index height = p.rows / count + (tall ? 1 : 0);
    const Index strips = tall ? taller : count - taller;
    const auto run = [&](Index column, Index columns) HWY_ATTR {
      const auto striped = [&](const void* data, Index stride, Index first) {
        if (!data) return Striped{};
        auto* floats = static_cast<float*>(const_cast<void*>(data));
        return Striped{floats + row * stride + first, height * stride, stride};
      };
      strip_kernel(1, height, std::min(columns, kPanel) / kLanes)(
          {.a = striped(p.a.data, p.a.stride / Index{sizeof(float)}, 0),
           .b = {p.b.data + column / kPanel * p.b.panel_stride, p.b.stride, p.b.panel_stride},
           .c = striped(p.c, p.c_stride, column),
           .addend = striped(p.start, p.start_stride, column),
           .count = strips,
           .columns = columns,
           .steps = p.steps,
           .alpha = nullptr,
           .adds_first = !p.adds_last});
    };
    if (strips > 0 && whole > 0) run(0, whole);
    if (strips > 0 && whole < p.columns) run(whole, p.columns - whole);
    row += strips * height;
  }
}

constexpr BlockKernel kFloatKernel{"FMA", 1, kPanel, 1, 1, 256, multiply_floats};

/// Makes words of two rows of bfloat16. Each is null for zeros.
void pair_rows(const std::uint16_t* low, const std::uint16_t* high, Index stride, Index columns,
               Word* to, Index panel_stride) {
  const auto place = [=](Index c) {
    const auto position = static_cast<std::size_t>(c);
    return to + position / kPairPanel * panel_stride + position % kPairPanel;
  };
  Index c = 0;
  if (stride == 1 && high) {
    const hn::RebindToUnsigned<Floats::Tag> words;
    for (; c + kLanes <= columns; c += kLanes) {
      const auto first = hn::PromoteTo(words, hn::LoadU(HalfBitsTag(), low + c));
      const auto second = hn::PromoteTo(words, hn::LoadU(HalfBitsTag(), high + c));
      store(Floats(hn::BitCast(Floats::Tag(), hn::Or(first, hn::ShiftLeft<16>(second)))), place(c));
    }
  }
  for (; c < columns; ++c) {
    const std::uint32_t word = (low ? low[c * stride] : 0U) | (high ? high[c * stride] : 0U) << 16;
    std::memcpy(place(c), &word, sizeof word);
  }
}

/// For one panel of a matrix in which the pairs lie side by side already.
void transpose_pairs(const Matrix& b, Index steps, Index columns, const Panels& to) {
  if (b.column_stride % 2 == 0 && reinterpret_cast<std::uintptr_t>(b.data) % sizeof(Word) == 0) {
    return pack({b.data, 1, b.column_stride / 2}, steps, columns, to);
  }
  constexpr Index kSteps = 64;
  HWY_ALIGN Word aligned[kPairPanel * kSteps];
  for (Index step = 0; step < steps; step += kSteps) {
    const Index count = std::min(kSteps, steps - step);
    for (Index c = 0; c < columns; ++c) {
      std::memcpy(aligned + c * kSteps, b.from(2 * step, c).data, count * sizeof(Word));
    }
    pack({aligned, 1, kSteps}, count, columns, {to.data + step * to.row_stride, to.row_stride});
  }
}

void pack_pairs(const Matrix& b, Index k, Index steps, Index columns, const RightOperand& to,
                Index distance) {
  const auto* from = static_cast<const std::uint16_t*>(b.data);
  Index step = 0;
  if (b.row_stride == 1 && distance == 1 && k > 1) {
    step = std::min(k / 2, steps);
    for (Index c = 0; c < columns; c += kPairPanel) {
      transpose_pairs(b.from(0, c), step, std::min(kPairPanel, columns - c),
                      {to.data + c / kPairPanel * to.panel_stride, to.stride});
    }
  }
  const auto row = [&](Index r) { return r < k ? from + r * b.row_stride : nullptr; };
  for (; step < steps; ++step) {
    constexpr Index kRowsAhead = 8;
    const Index first = step + (step & -distance);
    for (Index r = first + kRowsAhead; b.column_stride == 1 && r < k && r < first + kRowsAhead + 2;
         ++r) {
      for (Index c = 0; c < columns; c += 32) hwy::Prefetch(row(r) + c);
    }
    pair_rows(row(first), row(first + distance), b.column_stride, columns,
              to.data + step * to.stride, to.panel_stride);
  }
}

}  // namespace

const BlockKernel& block_kernel(ScalarType type) {
  const BlockKernel* pairs = type == kBFloat16 ? gemm::bfloat16_kernel() : nullptr;
  return pairs ? *pairs : kFloatKernel;
}

void pack_left(const BlockKernel& kernel, const Matrix& a, Padded rows, Index k, Index steps,
               const LeftBuffer& to) {
  const Index used = ceil_div(k, kernel.terms);
  for (Index r = k == steps * kernel.terms ? rows.size : 0; r < rows.padded; ++r) {
    std::fill(to.data + r * to.stride + (r < rows.size ? used - 1 : 0),
              to.data + r * to.stride + steps, Word());
  }
  if (kernel.terms == 1) return pack(a, rows.size, k, {to.data, to.stride});
  if (a.column_stride == 1) {
    for (Index r = 0; r < rows.size; ++r) {
      std::memcpy(to.data + r * to.stride, a.from(r, 0).data, k * sizeof(BFloat16));
    }
    return;
  }
  // Pairs up a piece as for a right operand, and transposes its words.
  constexpr Index kSteps = 16;
  constexpr Index kRows = 128;
  HWY_ALIGN Word piece[kSteps * kRows];
  for (Index step = 0; step < used; step += kSteps) {
    const Index count = std::min(kSteps, used - step);
    for (Index r = 0; r < rows.size; r += kRows) {
      const Index height = std::min(kRows, rows.size - r);
      pack_pairs(a.from(r, 2 * step).transposed(), k - 2 * step, count, height,
                 {piece, kRows, kPairPanel}, 1);
      pack({piece, 1, kRows}, height, count, {to.data + r * to.stride + step, to.stride});
    }
  }
}

void pack_right(const BlockKernel& kernel, const Matrix& b, Index k, Index steps, Padded columns,
                const RightOperand& to, Index distance) {
  const auto clear = [&](Index first_step, Index first_column) {
    for (Index c = first_column; c < columns.padded; c += kernel.panel) {
      Word* const panel = to.data + c / kernel.panel * to.panel_stride;
      std::fill(panel + first_step * to.stride, panel + steps * to.stride, Word());
    }
  };
  if (columns.size < columns.padded) clear(0, columns.size / kernel.panel * kernel.panel);
  if (kernel.terms == 2) return pack_pairs(b, k, steps, columns.size, to, distance);
  if (k < steps) clear(k, 0);
  pack(b, k, columns.size, {to.data, to.stride, to.panel_stride});
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
