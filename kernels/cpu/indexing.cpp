// Gather, Scatter, ScatterAdd, Pick, Place and Unique.
#include <algorithm>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/family.h"
#include "kernels/cpu/index_list.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/indexing.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/convert-inl.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kChunk = 1024;
constexpr std::int64_t kRowCost = 16;  // of starting on a row, in element operations
constexpr std::int64_t kZero = 0;      // in every type

std::int64_t row_offset(const Operand& operand, std::int64_t outer, std::int64_t row) {
  return outer * operand.strides[0] + row * operand.strides[1];
}

Status gather(const Call& call) noexcept {
  const Operand& out = call.writes[0];
  const Operand& in = call.reads[0];
  const IndexList index(call);
  if (const Status status = index.check(in.sizes[1]); status.code != Status::Ok || out.count == 0)
    return status;
  const Converter copy = converter(out.dtype, out.dtype);
  const std::int64_t length = out.sizes[2];
  parallel_for(out.sizes[0] * index.size(), items_per_tile(length + kRowCost),
               [&](std::int64_t begin, std::int64_t end) {
                 std::int64_t outer = begin / index.size();
                 std::int64_t i = begin % index.size();
                 for (; begin < end; ++begin) {
                   void* to = element(out, row_offset(out, outer, i));
                   if (index.skips(index[i])) {
                     copy(to, out.strides[2], &kZero, 0, length);
                   } else {
                     copy(to, out.strides[2], element(in, row_offset(in, outer, index[i])),
                          in.strides[2], length);
                   }
                   if (++i == index.size()) {
                     i = 0;
                     ++outer;
                   }
                 }
               });
  return {};
}

Status scatter(const Call& call) noexcept {
  const Operand& out = call.writes[0];
  const Operand& in = call.reads[0];
  const IndexList index(call);
  if (const Status status = index.check(out.sizes[1]); status.code != Status::Ok || in.count == 0)
    return status;
  const Converter copy = converter(out.dtype, out.dtype);
  for (std::int64_t outer = 0; outer < out.sizes[0]; ++outer) {
    for (std::int64_t i = 0; i < index.size(); ++i) {
      if (index.skips(index[i])) continue;
      copy(element(out, row_offset(out, outer, index[i])), out.strides[2],
           element(in, row_offset(in, outer, i)), in.strides[2], out.sizes[2]);
    }
  }
  return {};
}

/// Adds the rows `sources` of `in`, in order, to one row of `out`.
template <class T>
void add_to_row(const Operand& out, const Operand& in, std::int64_t outer, std::int64_t row,
                std::span<const std::int64_t> sources) {
  for (std::int64_t first = 0; first < out.sizes[2]; first += kChunk) {
    const std::int64_t count = std::min(kChunk, out.sizes[2] - first);
    const std::int64_t at = row_offset(out, outer, row) + first * out.strides[2];
    T stages[2][kChunk];
    T* sums = const_cast<T*>(read_run(out, at, out.strides[2], count, stages[0]));
    for (const std::int64_t source : sources) {
      const T* terms = read_run(in, row_offset(in, outer, source) + first * in.strides[2],
                                in.strides[2], count, stages[1]);
      for_each_vector<T>(count, [=](std::int64_t i, auto n) HWY_ATTR {
        store(load(sums + i, n) + load(terms + i, n), sums + i, n);
      });
    }
    write_run(out, at, out.strides[2], count, sums);
  }
}

// Each row of the output belongs to one thread, which meets its terms in order. The number of
// threads therefore does not show in the result.
template <class T>
void scatter_wide(const Operand& out, const Operand& in, const IndexList& index) {
  const bool rows_share_lines = out.sizes[2] < 4 * kRowCost;
  const std::int64_t owners = rows_share_lines || in.count < 2 * kTileWork ? 1 : thread_count();
  parallel_for(owners, 1, [&](std::int64_t owner, std::int64_t /*end*/) {
    for (std::int64_t outer = 0; outer < out.sizes[0]; ++outer) {
      for (std::int64_t i = 0; i < index.size(); ++i) {
        if (index.skips(index[i]) || (owners > 1 && index[i] % owners != owner)) continue;
        add_to_row<T>(out, in, outer, index[i], {&i, 1});
      }
    }
  });
}

// To round only once, the repeats of an index are brought together first.
Status scatter_narrow(const Operand& out, const Operand& in, const IndexList& index) {
  const Scratch<std::int64_t> scratch(index.size());
  if (!scratch) return scratch.failure();
  std::int64_t* const order = scratch.data();
  std::int64_t size = 0;
  for (std::int64_t i = 0; i < index.size(); ++i) {
    if (!index.skips(index[i])) order[size++] = i;
  }
  index.sort(order, size);
  const auto repeats = [&](std::int64_t k) {
    return k > 0 && k < size && index[order[k]] == index[order[k - 1]];
  };
  parallel_for(
      size, items_per_tile(out.sizes[0] * out.sizes[2]), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t first = begin; first < end; ++first) {
          if (repeats(first)) continue;
          std::int64_t last = first + 1;
          while (repeats(last)) ++last;
          for (std::int64_t outer = 0; outer < out.sizes[0]; ++outer) {
            add_to_row<float>(out, in, outer, index[order[first]], {order + first, order + last});
          }
        }
      });
  return {};
}

Status scatter_add(const Call& call) noexcept {
  const Operand& out = call.writes[0];
  const Operand& in = call.reads[0];
  const IndexList index(call);
  if (const Status status = index.check(out.sizes[1]); status.code != Status::Ok || in.count == 0)
    return status;
  switch (out.dtype) {
    case kFloat32: scatter_wide<float>(out, in, index); return {};
    case kFloat64: scatter_wide<double>(out, in, index); return {};
    default: return scatter_narrow(out, in, index);
  }
}

Status pick(const Call& call) noexcept {
  const Operand& out = call.writes[0];
  const Operand& in = call.reads[0];
  const IndexList index(call);
  if (const Status status = index.check(in.sizes[1]); status.code != Status::Ok) return status;
  const Converter copy = converter(out.dtype, out.dtype);
  for (std::int64_t i = 0; i < index.size(); ++i) {
    const void* from = &kZero;
    if (!index.skips(index[i])) from = element(in, row_offset(in, i, index[i]));
    copy(element(out, i * out.strides[0]), 0, from, 0, 1);
  }
  return {};
}

Status place(const Call& call) noexcept {
  const Operand& out = call.writes[0];
  const Operand& in = call.reads[0];
  const IndexList index(call);
  const std::int64_t length = out.sizes[1];
  if (const Status status = index.check(length); status.code != Status::Ok || length == 0)
    return status;
  const Converter copy = converter(out.dtype, out.dtype);
  const bool gapless = out.kind == Operand::Kind::Contiguous;
  parallel_for(index.size(), items_per_tile(length), [&](std::int64_t begin, std::int64_t end) {
    if (gapless) copy(element(out, begin * length), 1, &kZero, 0, (end - begin) * length);
    for (std::int64_t i = begin; i < end; ++i) {
      if (!gapless) copy(element(out, row_offset(out, i, 0)), out.strides[1], &kZero, 0, length);
      if (index.skips(index[i])) continue;
      copy(element(out, row_offset(out, i, index[i])), 0, element(in, i * in.strides[0]), 0, 1);
    }
  });
  return {};
}

}  // namespace

void add_indexing(Table& table) {
  table[Op::Gather] = gather;
  table[Op::Scatter] = scatter;
  table[Op::ScatterAdd] = scatter_add;
  table[Op::Pick] = pick;
  table[Op::Place] = place;
  table[Op::Unique] = unique;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_indexing)
#endif
