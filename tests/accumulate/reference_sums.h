// Gradients of a small network, worked out in plain float64 without any of accrue.
#pragma once

#include <array>
#include <functional>
#include <vector>

namespace accrue::test::reference_sums {

/// 2 x 2, row-major.
using Matrix = std::array<double, 4>;

/// One use of a parameter p, which takes the matrix h to the next.
struct Layer {
  enum Kind {
    Linear,        ///< h @ p^T
    Transposed,    ///< The same, spelled with a view.
    Product,       ///< h @ p
    Elementwise,   ///< h * p
    Lookup,        ///< h + p[rows]
    SparseLookup,  ///< The same, with a sparse gradient.
    kKinds,
  };

  Kind kind;
  std::size_t parameter;
  std::array<int, 2> rows;
};

/// A gradient, and how far rounding may have taken accrue's from it.
struct Sum {
  void add(const Matrix& term, double rounding);
  void scale(double factor, double epsilon);
  double magnitude() const;

  bool defined = false;
  Matrix value{};
  double slack = 0;
};

/// The gradient that each layer sends to its parameter, for the loss `seed * sum(last h)`.
std::vector<Matrix> contributions(const std::vector<Layer>& layers, const Matrix& input,
                                  const std::vector<Matrix>& parameters, double seed);

}  // namespace accrue::test::reference_sums
