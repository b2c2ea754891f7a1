// Printing tensors.
#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "runtime/tensor/tensor_impl.h"

namespace accrue {

using namespace detail;

namespace {

/// Beyond this many elements, only the ends of each dimension are shown.
constexpr std::int64_t kMostInFull = 1000;
constexpr std::int64_t kShownAtEachEnd = 3;

/// Lays a tensor out as nested brackets with aligned columns. It reads only what it shows.
class Printer {
 public:
  Printer(const Tensor& x, const std::ostream& format)
      : format_(format), rank_(x.dim()), shorten_(x.numel() > kMostInFull) {
    if (x.numel() == 0) {
      pending_ = "[]";
    } else if (rank_ == 0) {
      add_elements(x);
    } else {
      add_list(x);
    }
  }

  void print(std::ostream& out) const {
    for (const Cell& cell : cells_) {
      out << cell.before + std::string(width_ - cell.text.size(), ' ') + cell.text;
    }
    out << pending_;
  }

 private:
  struct Cell {
    std::string before;
    std::string text;
  };

  std::string separator(std::int64_t dims_left) const {
    if (dims_left == 1) return ", ";
    return std::string(dims_left > 2 ? ",\n\n" : ",\n").append(rank_ - dims_left + 1, ' ');
  }

  void add_list(const Tensor& x) {
    pending_ += '[';
    if (shorten_ && x.size(0) > 2 * kShownAtEachEnd) {
      add_entries(x.narrow(0, 0, kShownAtEachEnd));
      pending_ += separator(x.dim()) + "..." + separator(x.dim());
      add_entries(x.narrow(0, -kShownAtEachEnd, kShownAtEachEnd));
    } else {
      add_entries(x);
    }
    pending_ += ']';
  }

  void add_entries(const Tensor& x) {
    if (x.dim() == 1) return add_elements(x);
    for (std::int64_t i = 0; i < x.size(0); ++i) {
      if (i > 0) pending_ += separator(x.dim());
      add_list(x[i]);
    }
  }

  void add_elements(const Tensor& x) {
    const bool real = x.is_floating_point();
    const Tensor host = x.to(kCPU, real ? kFloat64 : kInt64).contiguous();
    for (std::int64_t i = 0; i < host.numel(); ++i) {
      if (i > 0) pending_ += separator(1);
      std::ostringstream text;
      text.flags(format_.flags());
      text.precision(format_.precision());
      if (real) {
        const double value = host.data_ptr<double>()[i];
        std::isnan(value) ? text << "nan" : text << value;
      } else if (x.dtype() == kBool) {
        text << (host.data_ptr<std::int64_t>()[i] != 0 ? "true" : "false");
      } else {
        text << host.data_ptr<std::int64_t>()[i];
      }
      cells_.push_back({std::exchange(pending_, {}), text.str()});
      width_ = std::max(width_, cells_.back().text.size());
    }
  }

  const std::ostream& format_;
  std::int64_t rank_;
  bool shorten_;
  std::vector<Cell> cells_;
  std::string pending_;  ///< Punctuation since the last cell.
  std::size_t width_ = 0;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.defined()) return out << "(undefined tensor)";
  const NoGradGuard no_grad;
  if (const SparseRows* rows = impl(tensor).sparse.get()) {
    out << "rows ";
    Printer(rows->indices, out).print(out);
    out << '\n';
    Printer(rows->values, out).print(out);
  } else {
    Printer(tensor, out).print(out);
  }
  return out << "\n(" << Describe{tensor} << ')';
}

}  // namespace accrue
