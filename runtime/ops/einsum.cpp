// Einstein's notation. Operands are contracted in pairs, each pair by one batched product.
#include <accrue/ops.h>

#include <algorithm>
#include <map>
#include <string>

#include "runtime/ops/internal.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {

using namespace detail;

namespace {

/// One label for each dimension. Those that "..." stands for are 1, 2 and so on from the last.
using Labels = std::string;

bool has(std::string_view labels, char label) { return labels.find(label) != Labels::npos; }

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// `text` with its "..." replaced by `unnamed` labels.
Labels parse_labels(std::string_view equation, Labels text, std::int64_t unnamed) {
  const std::size_t dots = text.find("...");
  if (dots != Labels::npos) text.erase(dots, 3);
  ACCRUE_CHECK(std::ranges::all_of(text, is_letter), "einsum: \"", equation,
               "\" may have only letters, and one \"...\", for each tensor.");
  for (char label = 1; dots != Labels::npos && label <= unnamed; ++label)
    text.insert(dots, 1, label);
  return text;
}

struct Term {
  std::int64_t position(char label) const { return static_cast<std::int64_t>(labels.find(label)); }
  std::int64_t size(char label) const {
    return has(labels, label) ? tensor.size(position(label)) : 1;
  }

  /// Sums over the labels that `is_kept` refuses.
  template <class Predicate>
  void keep(Predicate is_kept) {
    Shape dims;
    Labels kept;
    for (const char label : labels) {
      if (is_kept(label)) {
        kept.push_back(label);
      } else {
        dims.push_back(position(label));
      }
    }
    if (!dims.empty()) *this = {tensor.sum(dims), kept};
  }

  /// A view with the dimensions in this order, and size 1 for a label that it lacks.
  Tensor arranged(const Labels& order) const {
    Shape dims;
    Shape sizes;
    for (const char label : order) {
      if (has(labels, label)) dims.push_back(position(label));
      sizes.push_back(size(label));
    }
    return tensor.permute(dims).view(sizes);
  }

  Tensor tensor;
  Labels labels;
};

/// The term with a diagonal in place of each repeated label.
Term without_repeats(std::string_view equation, Term term) {
  for (std::size_t i = 0; i < term.labels.size();) {
    const char label = term.labels[i];
    const std::size_t again = term.labels.find(label, i + 1);
    if (again == Labels::npos) {
      ++i;
      continue;
    }
    ACCRUE_CHECK(term.tensor.sizes()[i] == term.tensor.sizes()[again], "einsum: in \"", equation,
                 "\", ", label, " names two dimensions of ", Describe{term.tensor},
                 " that differ.");
    term.tensor =
        term.tensor.diagonal(0, static_cast<std::int64_t>(i), static_cast<std::int64_t>(again));
    term.labels.erase(again, 1).erase(i, 1).push_back(label);
  }
  return term;
}

/// The product of two terms, summed over the labels that are not `needed`.
Term contract(Term a, Term b, const Labels& needed) {
  // A label that only one side spans is summed there first.
  a.keep(
      [&](char label) { return has(needed, label) || (a.size(label) != 1 && b.size(label) != 1); });
  b.keep([&](char label) { return has(needed, label) || has(a.labels, label); });
  Labels batch, rows, inner, columns;
  for (const char label : a.labels) {
    (!has(needed, label) ? inner : has(b.labels, label) ? batch : rows).push_back(label);
  }
  for (const char label : b.labels) {
    if (!has(a.labels, label)) columns.push_back(label);
  }
  const Labels result = batch + rows + columns;
  if (inner.empty()) return {a.arranged(result) * b.arranged(result), result};

  const auto as_matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    floating_impl("einsum", term.tensor);
    const Tensor ordered = term.arranged(batch + down + across);
    Shape sizes = to_shape(ordered.sizes().slice(0, batch.size()));
    sizes.push_back(product(ordered.sizes().slice(batch.size(), down.size())));
    sizes.push_back(product(ordered.sizes().slice(batch.size() + down.size())));
    return ordered.reshape(sizes);
  };
  const Tensor matrices = matmul(as_matrices(a, rows, inner), as_matrices(b, inner, columns));
  Shape sizes = to_shape(matrices.sizes().slice(0, batch.size()));
  for (const char label : rows) sizes.push_back(a.size(label));
  for (const char label : columns) sizes.push_back(b.size(label));
  return {matrices.view(sizes), result};
}

std::vector<Term> parse_operands(std::string_view equation, const Labels& text,
                                 TensorList operands) {
  const auto count = static_cast<std::size_t>(std::ranges::count(text, ',')) + 1;
  ACCRUE_CHECK(count == operands.size(), "einsum: \"", equation, "\" has ", count,
               " operands, but got ", operands.size(), ".");
  std::vector<Term> terms;
  std::size_t start = 0;
  for (const Tensor& each : operands) {
    const Labels own = text.substr(start, text.find(',', start) - start);
    start += own.size() + 1;
    const std::size_t rank = strided_impl("einsum", each).rank();
    const Labels labels = parse_labels(equation, own, each.dim() + 3 - std::ssize(own));
    ACCRUE_CHECK(labels.size() == rank, "einsum: \"", own, "\" does not fit ", Describe{each}, ".");
    terms.push_back({each, labels});
  }
  return terms;
}

/// The labels of the result: those given, or else the unnamed ones and the letters that occur once.
Labels parse_result(std::string_view equation, const std::optional<Labels>& text,
                    const std::vector<Term>& terms) {
  std::map<char, int> uses;
  for (const Term& term : terms) {
    for (const char label : term.labels) ++uses[label];
  }
  Labels implied = "...";
  std::int64_t unnamed = 0;
  for (const auto& [label, count] : uses) {
    unnamed += !is_letter(label);
    if (is_letter(label) && count == 1) implied.push_back(label);
  }
  Labels result = parse_labels(equation, text.value_or(implied), unnamed);
  for (const char label : result) {
    ACCRUE_CHECK(uses.erase(label) == 1, "einsum: in \"", equation, "\", the result's ", label,
                 " is repeated, or belongs to no operand.");
  }
  return result;
}

void check_sizes(std::string_view equation, const std::vector<Term>& terms) {
  std::map<char, std::int64_t> sizes;
  for (const Term& term : terms) {
    for (const char label : term.labels) {
      const std::int64_t size = term.size(label);
      if (size == 1) continue;
      const std::int64_t known = sizes.emplace(label, size).first->second;
      ACCRUE_CHECK(size == known, "einsum: in \"", equation, "\", ",
                   is_letter(label) ? Labels(1, label) : "...", " has the sizes ", known, " and ",
                   size, ".");
    }
  }
}

}  // namespace

Tensor einsum(std::string_view equation, TensorList operands) {
  Labels text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  std::vector<Term> terms = parse_operands(equation, text.substr(0, arrow), operands);
  const Labels result = parse_result(
      equation, arrow == Labels::npos ? std::optional<Labels>() : text.substr(arrow + 2), terms);
  for (Term& term : terms) term = without_repeats(equation, term);
  check_sizes(equation, terms);

  Term total = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    Labels needed = result;
    for (std::size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    total = contract(total, terms[i], needed);
  }
  total.keep([&](char label) { return has(result, label); });
  // Of one tensor, a new order or a diagonal is a view. Anything that was computed is row-major.
  Tensor out = total.arranged(result);
  if (out.is_alias_of(operands[0])) return out;
  return with_sizes(out.contiguous(), out.sizes());
}

}  // namespace accrue
