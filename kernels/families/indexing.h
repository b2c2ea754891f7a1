// Indexing, on any layouts and one type. All but Unique take IndexParams and, as in[1], an `index`
// that is 1-D kInt64. An entry that is out of range and not skipped gives Status::BadIndex.
//
// Gather      out[0][o, i, k] = in[0][o, index[i], k]
// Scatter     out[0][o, index[i], k] = in[0][o, i, k]. Other rows are not touched. Floating types
//             only. Repeats of one index must bring equal values.
// ScatterAdd  out[0][o, index[i], k] += in[0][o, i, k]. Other rows are not touched. Floating types
//             only, which may differ. Repeats of one index are summed in order, in out[0]'s wide
//             type, and rounded once.
// Pick        out[0][i] = in[0][i, index[i]]
// Place       out[0][i, j] = j == index[i] ? in[0][i] : 0
// Unique      all contiguous kInt64; out: the sorted distinct values of in[0] (room for all), each
//             input's position among them, how many there are
#pragma once

#include <cstdint>
#include <optional>

namespace accrue::detail::kernel {

struct IndexParams {
  std::optional<std::int64_t> skip;  ///< Entries equal to this read zeros and write nothing.
};

}  // namespace accrue::detail::kernel
