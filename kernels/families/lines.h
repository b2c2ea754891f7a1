// Scans and sorts. Operands are contiguous, of shape [outer, length, inner], and each line along
// the middle dimension is treated alone.
//
// Scan     out[0][i] = in[0]?[i] * out[0][i - 1] + in[1]?[i], with ScanParams. Without in[0] that
//          is a running sum, and without in[1] a running product. A line starts with the first
//          element of in[1], or else of in[0]. All are kFloat32 or kFloat64, which both compute in
//          f64, or kInt64, which wraps. A line's bits do not depend on the other lines.
// ArgSort  out[0], of kInt64, lists the positions of in[0], of any type, from the least element up,
//          with SortParams. It may be shorter than in[0], and then has the first ones. Equal
//          elements keep their order. NaN is greater than any number, and -0 equals 0.
#pragma once

namespace accrue::detail::kernel {

struct ScanParams {
  bool reverse = false;  ///< Lines are taken from their ends.
};

struct SortParams {
  bool descending = false;
};

}  // namespace accrue::detail::kernel
