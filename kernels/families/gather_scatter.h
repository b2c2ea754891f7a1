// Moving single elements between a `table` and a `list` of the same type, with ElementParams.
//
// in[1] is the index: contiguous kInt64 of the list's rank, which broadcasts to the list. Position
// p of the list goes with the same position of the table, except that index[p] takes the place of
// p[dim]. The table may have several dimensions there, or none, which the index counts through in
// row-major order. In its others, it may be larger than the list. Both have any layout. An entry
// outside [0, limit) gives Status::BadIndex.
//
// GatherElements   list = table[index], where out[0] is the list and in[0] the table
// ScatterElements  table[index] = list, where out[0] is the table and in[0] the list. Of the
//                  repeats of an index, the last one stays. With `accumulate` they are added to the
//                  table in order, in its wide type, and rounded once.
// Locate           out[0] = (accumulate ? out[0] * limit : 0) + in[0], all contiguous kInt64 of one
//                  count. Here an entry in [-limit, 0) counts from the end. A bad one also leaves
//                  -1, now and in later calls, so that kernels that are already queued refuse it.
#pragma once

#include <cstdint>

#include "kernels/walk.h"

namespace accrue::detail::kernel {

struct ElementParams {
  std::int64_t limit;
  int dim = 0;
  bool accumulate = false;
};

/// The geometry of a call, in row-major order. Offsets in the table leave out the index's share.
struct ElementWalks {
  enum Operands : int { kList, kTable, kIndex };

  ElementWalks(const Operand& list, const Operand& table, const Operand& index, int dim) {
    const int span = table.rank - list.rank + 1;
    for (int d = dim + span - 1; d >= dim; --d)
      places.add_outer({table.sizes[d], {table.strides[d]}});
    for (int d = list.rank - 1; d >= 0; --d) {
      const bool is_shared = index.sizes[d] == 1;
      const Walk::Dim each{
          list.sizes[d],
          {list.strides[d], d == dim ? 0 : table.strides[d < dim ? d : d + span - 1],
           is_shared ? 0 : index.strides[d]}};
      all.add_outer(each);
      (is_shared && d != dim ? slice : entries).add_outer(each);
    }
  }

  Walk all;      ///< Every element of the list.
  Walk entries;  ///< The first element of each slice.
  Walk slice;    ///< Elements that share an entry of the index, and go to different places.
  Walk places;   ///< From an entry of the index to its share of the offset in the table.
};

}  // namespace accrue::detail::kernel
