// GatherElements, ScatterElements and Locate. They wait for memory, and so are compiled only once.
#include "kernels/families/gather_scatter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/family.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/scratch.h"
#include "kernels/functors/indexing.h"

namespace accrue::detail::kernel::cpu {
namespace {

using enum ElementWalks::Operands;

class IndexedElements {
 public:
  IndexedElements(const Call& call, const Operand& list, const Operand& table)
      : list_(list),
        table_(table),
        index_(static_cast<const std::int64_t*>(call.reads[1].data), call.reads[1].count),
        params_(call.params.as<ElementParams>()),
        walks_(list, table, call.reads[1], params_.dim) {}

  Status check() const {
    for (const std::int64_t entry : index_) {
      if (entry < 0 || entry >= params_.limit) return {Status::BadIndex, entry};
    }
    return {};
  }

  /// Calls visit(element of the list, its element of the table) for all of them. With `in_order`,
  /// one thread meets all the repeats of an index, first to last.
  template <class T, class Visit>
  void for_each(bool in_order, const Visit& visit) const {
    const Walk& walk = walks_.all;
    if (list_.count == 0) return;
    std::int64_t unit = 1;
    if (in_order) {
      const Walk::Dim& outermost = walk.dim(walk.rank() - 1);
      unit = outermost.strides[kTable] != 0 ? walk.count() / outermost.size : walk.count();
    }
    parallel_for(walk.count(), unit * items_per_tile(unit),
                 [&](std::int64_t begin, std::int64_t end) {
                   walk.for_each_run(begin, end, [&](const Walk::Offsets& at, std::int64_t length) {
                     for_each_in_run<T>(at, length, visit);
                   });
                 });
  }

  /// To round only once, the repeats of an index are brought together first.
  template <class T>
  Status add_narrow() const {
    if (list_.count == 0) return {};
    struct Move {
      std::int64_t to, position;
    };
    const std::int64_t count = walks_.entries.count();
    const Scratch<Move> scratch(count);
    if (!scratch) return scratch.failure();
    const std::span moves(scratch.data(), count);
    for (std::int64_t i = 0; i < count; ++i) {
      const Walk::Offsets at = walks_.entries.offsets(i);
      moves[i] = {at[kTable] + place(index_[at[kIndex]]), i};
    }
    std::ranges::sort(moves, {}, [](Move each) { return std::pair(each.to, each.position); });
    for (Move& each : moves) each.position = walks_.entries.offsets(each.position)[kList];

    const Walk& slice = walks_.slice;
    for (auto first = moves.begin(); first != moves.end();) {
      const auto last =
          std::find_if(first, moves.end(), [&](Move each) { return each.to != first->to; });
      slice.for_each_run(0, slice.count(), [&](const Walk::Offsets& at, std::int64_t length) {
        for (std::int64_t i = 0; i < length; ++i) {
          T& target =
              static_cast<T*>(table_.data)[first->to + at[kTable] + i * slice.stride(kTable)];
          const T* terms = static_cast<const T*>(list_.data) + at[kList] + i * slice.stride(kList);
          float sum = target;
          for (auto each = first; each != last; ++each) sum += terms[each->position];
          target = sum;
        }
      });
      first = last;
    }
    return {};
  }

 private:
  std::int64_t place(std::int64_t entry) const {
    const Walk& places = walks_.places;
    return places.rank() == 1 ? entry * places.stride(0) : places.offsets(entry)[0];
  }

  template <class T, class Visit>
  void for_each_in_run(const Walk::Offsets& at, std::int64_t length, const Visit& visit) const {
    const Walk::Offsets step = walks_.all.dim(0).strides;
    T* const list = static_cast<T*>(list_.data) + at[kList];
    T* const table = static_cast<T*>(table_.data) + at[kTable];
    const std::int64_t* const index = index_.data() + at[kIndex];
    if (step[kIndex] == 0 && step[kList] == 1 && step[kTable] == 1) {
      T* const row = table + place(*index);
      for (std::int64_t i = 0; i < length; ++i) visit(list[i], row[i]);
      return;
    }
    for (std::int64_t i = 0; i < length; ++i) {
      visit(list[i * step[kList]], table[i * step[kTable] + place(index[i * step[kIndex]])]);
    }
  }

  const Operand& list_;
  const Operand& table_;
  std::span<const std::int64_t> index_;
  ElementParams params_;
  ElementWalks walks_;
};

// NOLINTBEGIN(bugprone-branch-clone): the branches differ in their types

/// Calls visit(T()), where T is the unsigned integer of the size of `type`.
template <class Visit>
void with_bits(ScalarType type, const Visit& visit) {
  switch (elementSize(type)) {
    case 1: return visit(std::uint8_t());
    case 2: return visit(std::uint16_t());
    case 4: return visit(std::uint32_t());
    default: return visit(std::uint64_t());
  }
}

// NOLINTEND(bugprone-branch-clone)

Status gather_elements(const Call& call) noexcept {
  const IndexedElements elements(call, call.writes[0], call.reads[0]);
  if (const Status status = elements.check(); status.code != Status::Ok) return status;
  with_bits(call.writes[0].dtype, [&]<class T>(T) {
    elements.for_each<T>(false, [](T& to, const T& from) { std::memcpy(&to, &from, sizeof(T)); });
  });
  return {};
}

Status scatter_elements(const Call& call) noexcept {
  const IndexedElements elements(call, call.reads[0], call.writes[0]);
  if (const Status status = elements.check(); status.code != Status::Ok) return status;
  const ScalarType type = call.writes[0].dtype;
  if (!call.params.as<ElementParams>().accumulate) {
    with_bits(type, [&]<class T>(T) {
      elements.for_each<T>(true, [](const T& from, T& to) { std::memcpy(&to, &from, sizeof(T)); });
    });
    return {};
  }
  const auto add = [&]<class T>(T) {
    elements.for_each<T>(true, [](const T& from, T& to) { to = static_cast<T>(to + from); });
  };
  switch (type) {
    case kFloat16: return elements.add_narrow<Half>();
    case kBFloat16: return elements.add_narrow<BFloat16>();
    case kFloat32: add(float()); return {};
    case kFloat64: add(double()); return {};
    case kBool: add(bool()); return {};
    default: with_bits(type, add); return {};
  }
}

Status locate_entries(const Call& call) noexcept {
  const auto params = call.params.as<ElementParams>();
  auto* const out = static_cast<std::int64_t*>(call.writes[0].data);
  const auto* const in = static_cast<const std::int64_t*>(call.reads[0].data);
  Status status;
  for (std::int64_t i = call.writes[0].count - 1; i >= 0; --i) {
    if (locate(0, in[i], params.limit) < 0) status = {Status::BadIndex, in[i]};
    out[i] = locate(params.accumulate ? out[i] : 0, in[i], params.limit);
  }
  return status;
}

}  // namespace

void add_gather_scatter(Tier /*tier*/, Table& table) {
  table[Op::GatherElements] = gather_elements;
  table[Op::ScatterElements] = scatter_elements;
  table[Op::Locate] = locate_entries;
}

}  // namespace accrue::detail::kernel::cpu
