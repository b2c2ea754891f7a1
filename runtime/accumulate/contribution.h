// One use's share of a leaf's gradient, before it is computed.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "runtime/core/function_ref.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// Says how to compute a gradient, so that one kernel can compute it and add it to a sum. It holds
/// its operands and can be stored, but whoever stores it must keep them from changing in place.
class Contribution {
 public:
  /// A gradient that already exists.
  struct Dense {
    Tensor values;
  };
  /// a @ b, of matrices or of batches of them, each read as it is or transposed.
  struct Product {
    Tensor a;
    bool a_transposed;
    Tensor b;
    bool b_transposed;
  };
  /// Zeros, with slice i of `values` along `dim` added to slice index[i], unless that is `skip`.
  struct Rows {
    Tensor values;
    Tensor index;
    std::size_t dim;
    std::optional<std::int64_t> skip;
  };
  /// The sum of a matrix's rows.
  struct ColumnSum {
    Tensor values;
  };
  /// Sums of products of `values`, which `write(target, add)` computes a piece at a time. It refers
  /// to its formula, and so cannot be stored.
  struct InPieces {
    Tensor values;
    FunctionRef<void(const Tensor&, bool)> write;
    bool transposed = false;
  };
  using Form = std::variant<Dense, Product, Rows, ColumnSum, InPieces>;

  /// `op` is the user's operation, for messages, and must be a literal.
  Contribution(const char* op, Form form, bool of_loss = false)
      : is_of_loss(of_loss), op_(op), form_(std::move(form)) {}

  /// Null if it has another form.
  template <class Case>
  const Case* as() const {
    return std::get_if<Case>(&form_);
  }

  /// The type of its operands.
  ScalarType dtype() const;
  /// Whether there is a kernel that writes it to a target of this type, rounding only once.
  bool can_write(ScalarType type) const;
  /// Whether an operand may overlap `memory`.
  bool reads(const TensorImpl& memory) const;
  /// The transpose of a contribution that is a matrix.
  Contribution transposed() const;

  /// Writes it to a dense target of its sizes, on the current stream. If `add`, it is added to what
  /// is there; otherwise the target may be uninitialised. It raises no version. For `chained`,
  /// see GemmParams.
  void write(const Tensor& target, bool add, bool chained = false) const;

  bool is_of_loss;  ///< It is that of linear_cross_entropy's weight.

 private:
  const char* op_;
  Form form_;
};

}  // namespace accrue::detail
