// Plain loops over doubles, from which the op table builds its expected values.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace accrue::test {

using Sizes = std::vector<std::int64_t>;
using Index = std::vector<std::int64_t>;
using Values = std::vector<double>;

struct Array {
  /// Broadcasts: leading entries may be extra, and those on a dimension of size 1 are ignored.
  double at(const Index& index) const;

  Sizes sizes;
  Values values;  ///< Row-major.
};

using Arrays = std::vector<Array>;
using Reference = std::function<Array(const Arrays&)>;
using Formula = std::function<double(const Values&)>;

std::int64_t count_of(const Sizes& sizes);
double total(const Values& values);
double average(const Values& values);
double greatest(const Values& values);
double product_of(const Values& values);
/// The logarithm of the sum of the exponentials.
double log_sum_exp(const Values& values);

Array tabulate(const Sizes& sizes, const std::function<double(const Index&)>& element);
/// The elements of `x` along `dim`, through `index`.
Values line_through(const Array& x, Index index, std::int64_t dim);
/// Matrix products over broadcast batches. With `transposed`, each matrix of `b` is transposed.
Array multiply(const Array& a, const Array& b, bool transposed = false);

/// `formula` of one element of each input, with broadcasting.
Reference elementwise(Formula formula);
/// `formula` of each group of the first input's elements. No `dims` means all of them.
Reference reduction(Sizes dims, bool keepdim, Formula formula);
/// The first input's elements in row-major order.
Reference reshaped(Sizes sizes);
/// For each index into `sizes`, the element of the first input that `source` names.
Reference rearranged(Sizes sizes, std::function<Index(const Index&)> source);
/// For each index into `sizes`, whatever `element` makes of the inputs.
Reference tabulated(Sizes sizes, std::function<double(const Arrays&, const Index&)> element);

}  // namespace accrue::test
