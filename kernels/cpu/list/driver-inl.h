// Runs a loop over contiguous elements on a list of tensors, whatever their layouts and types.
#if defined(ACCRUE_KERNELS_CPU_LIST_DRIVER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_LIST_DRIVER_INL_H
#undef ACCRUE_KERNELS_CPU_LIST_DRIVER_INL_H
#else
#define ACCRUE_KERNELS_CPU_LIST_DRIVER_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/cpu/convert-inl.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd-inl.h"
#include "kernels/walk.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

/// Tiles cut a list as if its tensors lay end to end.
inline constexpr std::int64_t kListTile = std::int64_t{1} << 14;

/// Elements [begin, end) of one tensor, all in one tile.
struct Segment {
  std::size_t tensor;
  std::int64_t begin;
  std::int64_t end;
  std::int64_t tile;
};

template <class Item>
std::int64_t total_count(std::span<const Item> list) {
  std::int64_t total = 0;
  for (const Item& tensor : list) total += tensor.count;
  return total;
}

/// Calls run(begin, end) with each thread's part of [0, count), which is cut at multiples of
/// `unit`.
template <class Run>
void share_out(std::int64_t count, std::int64_t unit, const Run& run) {
  const std::int64_t parts =
      count < 2 * kTileWork ? 1 : std::min<std::int64_t>(thread_count(), count / kTileWork);
  if (parts == 1) return run(0, count);
  // The calling thread takes less, since it also makes the system call that wakes the others.
  constexpr std::int64_t kRelief = 6144;
  const std::int64_t relief = kRelief / unit, units = ceil_div(count, unit) + relief;
  parallel_for(parts, 1, [=](std::int64_t part, std::int64_t next) HWY_ATTR {
    const auto start = [&](std::int64_t k) {
      return k == 0 ? 0 : (units * k / parts - relief) * unit;
    };
    run(start(part), std::min(count, start(next)));
  });
}

/// Visits every segment that is not empty. Those of one tile are visited in order, by one thread.
/// `total` is total_count(list).
template <class Visit>
void for_each_segment(std::span<const Operand> list, std::int64_t total, const Visit& visit) {
  share_out(total, kListTile, [&](std::int64_t position, std::int64_t last) HWY_ATTR {
    std::int64_t start = 0;
    for (std::size_t i = 0; position < last; start += list[i++].count) {
      const std::int64_t stop = std::min(start + list[i].count, last);
      while (position < stop) {
        const std::int64_t tile = position / kListTile;
        const std::int64_t end = std::min(stop, (tile + 1) * kListTile);
        visit(Segment{i, position - start, end - start, tile});
        position = end;
      }
    }
  });
}

/// An operand, and the type in which a loop wants its elements. An absent one arrives as null.
struct Port {
  const Operand* operand;
  ScalarType type;
  bool written;
};

using RunFunction = void (*)(const void* loop, void* const* data, std::int64_t count);

/// The general case of for_each_run(), which goes through buffers where it must.
HWY_NOINLINE inline void for_each_buffered_run(std::span<const Port> ports, const Segment& segment,
                                               RunFunction function, const void* loop) {
  constexpr std::int64_t kRun = 512;
  HWY_ALIGN std::byte buffers[Walk::kMaxOperands][kRun * sizeof(double)];
  const Operand* operands[Walk::kMaxOperands] = {};
  for (std::size_t i = 0; i < ports.size(); ++i) operands[i] = ports[i].operand;
  const Walk walk({operands, ports.size()});

  bool buffered[Walk::kMaxOperands] = {};
  std::int64_t longest = kListTile;
  for (int i = 0; i < std::ssize(ports); ++i) {
    buffered[i] =
        operands[i]->present() && (operands[i]->dtype != ports[i].type || walk.stride(i) != 1);
    if (buffered[i]) longest = kRun;
  }

  walk.for_each_run(segment.begin, segment.end, [&](const Walk::Offsets& at, std::int64_t length) {
    for (std::int64_t done = 0; done < length; done += longest) {
      const std::int64_t count = std::min(longest, length - done);
      void* homes[Walk::kMaxOperands] = {};
      void* data[Walk::kMaxOperands] = {};
      for (int i = 0; i < std::ssize(ports); ++i) {
        if (operands[i]->present()) homes[i] = element(*operands[i], at[i] + done * walk.stride(i));
        data[i] = buffered[i] ? buffers[i] : homes[i];
        if (!buffered[i]) continue;
        converter(ports[i].type, operands[i]->dtype)(data[i], 1, homes[i], walk.stride(i), count);
      }
      function(loop, data, count);
      for (int i = 0; i < std::ssize(ports); ++i) {
        if (!buffered[i] || !ports[i].written) continue;
        converter(operands[i]->dtype, ports[i].type)(homes[i], walk.stride(i), data[i], 1, count);
      }
    }
  });
}

/// Calls loop(data, count) with one pointer for each port, until the segment is covered.
template <std::size_t N, class Loop>
HWY_INLINE void for_each_run(const Port (&ports)[N], const Segment& segment, const Loop& loop) {
  static_assert(N <= Walk::kMaxOperands);
  void* data[N] = {};
  bool flat = true;
  for (std::size_t i = 0; i < N; ++i) {
    const Operand& operand = *ports[i].operand;
    if (!operand.present()) continue;
    flat = flat && operand.kind == Operand::Kind::Contiguous && operand.dtype == ports[i].type;
    data[i] = element(operand, flat ? segment.begin : 0);
  }
  if (flat) return loop(data, segment.end - segment.begin);
  const RunFunction function = [](const void* self, void* const* run, std::int64_t count) {
    (*static_cast<const Loop*>(self))(run, count);
  };
  for_each_buffered_run(ports, segment, function, &loop);
}

/// Like for_each_vector(), but four whole vectors to a turn. `body` also gets which of the four.
template <class T, class Body>
HWY_INLINE void for_each_vector_unrolled(std::int64_t count, const Body& body) {
  constexpr std::int64_t kLanes = Vec<T>::kLanes;
  std::int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    body(i, Whole(), 0);
    body(i + kLanes, Whole(), 1);
    body(i + 2 * kLanes, Whole(), 2);
    body(i + 3 * kLanes, Whole(), 3);
  }
  for_each_vector<T>(count - i, [&](std::int64_t j, auto n) HWY_ATTR { body(i + j, n, 0); });
}

/// Notices infinities and NaN in two quick instructions: x - x has no bit set for any other x.
template <class T>
class FiniteWatch {
 public:
  HWY_INLINE FiniteWatch() : bits_(0) {}  // an implicit one would be built for the baseline target
  HWY_INLINE void see(Vec<T> x) { bits_ = hn::Or(bits_.raw, (x - x).raw); }
  HWY_INLINE bool all_finite() const { return !any(is_nan(bits_)); }

 private:
  Vec<T> bits_;
};

template <class Stored>
HWY_NOINLINE bool all_finite(const Stored* values, std::int64_t count) {
  FiniteWatch<Wide<Stored>> watch;
  for_each_vector_unrolled<Wide<Stored>>(count, [&](std::int64_t i, auto n, int /*turn*/)
                                                    HWY_ATTR { watch.see(load(values + i, n)); });
  return watch.all_finite();
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
