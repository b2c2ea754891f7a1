#include <accrue/ops.h>

#include <algorithm>
#include <limits>
#include <span>

#include "runtime/io/parts.h"
#include "runtime/tensor/tensor_impl.h"
#include "runtime/train/accumulator.h"

namespace accrue::detail {
namespace {

constexpr const char* kPrefix = "accrue/window/";

std::string key(const std::string& name) { return kPrefix + name; }
std::string sum_prefix(const std::string& name) { return key("sums/" + name + '/'); }

/// The options that give an open window's sums their meaning.
std::map<std::string, std::string> binding_options(const AccumulatorOptions& options) {
  constexpr const char* kPrecisions[] = {"Float32", "Native", "Kahan", "Stochastic"};
  return {{"precision", kPrecisions[static_cast<int>(options.precision)]},
          {"loss_scaling", options.loss_scaling ? "1" : "0"},
          {"rank", std::to_string(options.group ? options.group->rank() : 0)},
          {"ranks", std::to_string(options.group ? options.group->size() : 1)}};
}

void save_sum(ArchiveWriter& out, const std::string& prefix, const PartialSum& part) {
  const Tensor& sum = part.sum;
  const char* layout = "undefined";
  if (sum.defined() && sum.is_sparse()) {
    layout = sum.is_coalesced() ? "coalesced" : "sparse";
    out.add(prefix + "rows", impl(sum).sparse->indices);
    out.add(prefix + "sum", impl(sum).sparse->values);
  } else if (sum.defined()) {
    layout = "dense";
    out.add(prefix + "sum", sum);
  }
  out.add_metadata(prefix + "layout", layout);
  if (part.compensation.defined()) out.add(prefix + "compensation", part.compensation);
}

Tensor read_sparse(ArchiveReader& in, const std::string& prefix, const Tensor& parameter,
                   ScalarType type, bool coalesced) {
  const std::string name = prefix + "rows";
  ACCRUE_CHECK(parameter.dim() > 0, in.op(), ": tensor ", excerpt(name), " belongs to ",
               Describe{parameter}, ", which has no rows.");
  const std::vector<std::int64_t>& listed = in.entry(name).sizes;
  Shape sizes = to_shape(parameter.sizes());
  sizes[0] = listed.empty() ? 1 : listed[0];
  const Tensor rows = in.tensor(name, kInt64, {sizes[0]});

  const std::span numbers(rows.data_ptr<std::int64_t>(), rows.numel());
  for (const std::int64_t row : numbers) {
    ACCRUE_CHECK(row >= 0 && row < parameter.size(0), in.op(), ": tensor ", excerpt(name),
                 " holds row ", row, ", but the parameter has ", parameter.size(0), ".");
  }
  ACCRUE_CHECK(
      !coalesced || std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end(),
      in.op(), ": tensor ", excerpt(name), " is said to be coalesced, but does not ascend.");
  return make_sparse(in.op().c_str(), parameter.sizes(), rows.to(parameter.device()),
                     in.tensor(prefix + "sum", type, sizes).to(parameter.device()), coalesced);
}

PartialSum read_sum(ArchiveReader& in, const std::string& prefix, const Tensor& parameter,
                    ScalarType type, Precision precision) {
  const std::string& layout = in.text(prefix + "layout");
  PartialSum part;
  if (layout == "dense") {
    part.sum = read_like(in, prefix + "sum", parameter, type);
  } else if (layout == "sparse" || layout == "coalesced") {
    part.sum = read_sparse(in, prefix, parameter, type, layout == "coalesced");
  } else {
    ACCRUE_CHECK(layout == "undefined", in.op(), ": ", excerpt(prefix + "layout"), " is ",
                 excerpt(layout), ", but must be dense, sparse, coalesced or undefined.");
  }
  if (precision == Precision::Kahan && in.has_tensor(prefix + "compensation")) {
    part.compensation = read_like(in, prefix + "compensation", parameter, type);
  }
  return part;
}

AccumulatorImpl::Progress read_progress(ArchiveReader& in, const AccumulatorOptions& options) {
  constexpr double kGreatest = std::numeric_limits<double>::max();
  AccumulatorImpl::Progress progress;
  WindowCounters& counters = progress.counters;
  counters.position = in.count(key("position"));
  ACCRUE_CHECK(counters.position < options.steps, in.op(), ": its window has had ",
               counters.position, " micro-batches, but this accumulator's ends at ", options.steps,
               ".");
  counters.weight = in.real(key("weight"), 0, counters.position > 0 ? kGreatest : 0);
  const double least = counters.weight > 0 ? std::numeric_limits<double>::denorm_min() : 0;
  counters.first_weight = in.real(key("first_weight"), least, counters.weight);
  // Rounding changes no seed by more than a factor of 2, except to flush a later one to zero.
  counters.seeded_weight =
      in.has_text(key("seeded_weight"))
          ? in.real(key("seeded_weight"), std::max(least, counters.first_weight / 2),
                    2 * counters.weight)
          : counters.weight;
  counters.windows = in.count(key("windows"));
  counters.skipped = in.count(key("skipped"), counters.windows);
  if (in.has_text(key("grad_norm"))) progress.grad_norm = in.real(key("grad_norm"));

  const double scale = in.real(key("loss_scale"), std::numeric_limits<float>::min(),
                               std::numeric_limits<float>::max());
  const std::int64_t finite_run = in.count(key("finite_run"));
  // Between windows, loss scaling may be turned on or off.
  const bool was_scaled = in.count(key("loss_scaling"), 1) == 1;
  if (options.loss_scaling) {
    progress.loss_scale = {was_scaled ? scale : options.loss_scaling->initial, finite_run};
  }
  return progress;
}

}  // namespace

void save_window(ArchiveWriter& out, AccumulatorImpl& accumulator, const Weights& weights) {
  accumulator.check_savable(out.op().c_str());
  for (const auto& [name, value] : binding_options(accumulator.options())) {
    out.add_metadata(key(name), value);
  }
  const AccumulatorImpl::Progress progress = accumulator.progress();
  const WindowCounters& counters = progress.counters;
  out.add_number(key("position"), counters.position);
  out.add_number(key("weight"), counters.weight);
  if (counters.seeded_weight != counters.weight) {
    out.add_number(key("seeded_weight"), counters.seeded_weight);
  }
  out.add_number(key("first_weight"), counters.first_weight);
  out.add_number(key("loss_scale"), progress.loss_scale.scale);
  out.add_number(key("finite_run"), progress.loss_scale.finite_run);
  out.add_number(key("windows"), counters.windows);
  out.add_number(key("skipped"), counters.skipped);
  if (progress.grad_norm) out.add_number(key("grad_norm"), *progress.grad_norm);
  const SumSet& sums = accumulator.sums();
  for (std::size_t i = 0; counters.position > 0 && i < sums.leaves().size(); ++i) {
    save_sum(out, sum_prefix(weights.name_of(sums.leaves()[i])), sums.partial_sum(i));
  }
}

void load_window(ArchiveReader& in, AccumulatorImpl& accumulator, const Weights& weights) {
  ACCRUE_CHECK(in.has_text(key("position")), in.op(), ": it was saved without an accumulator.");
  const AccumulatorImpl::Progress progress = read_progress(in, accumulator.options());
  const bool is_open = progress.counters.position > 0;
  for (const auto& [name, value] : binding_options(accumulator.options())) {
    const std::string& saved = in.text(key(name));
    ACCRUE_CHECK(!is_open || saved == value, in.op(), ": its open window has ", name, " ",
                 excerpt(saved), ", but this accumulator has ", excerpt(value), ".");
  }

  const SumSet& set = accumulator.sums();
  std::vector<PartialSum> sums(set.leaves().size());
  for (std::size_t i = 0; is_open && i < sums.size(); ++i) {
    const Tensor& parameter = set.leaves()[i];
    sums[i] = read_sum(in, sum_prefix(weights.name_of(parameter)), parameter, set.sum_type(i),
                       accumulator.options().precision);
  }
  in.check_all_read(kPrefix, "accumulator");
  in.defer([&in, &accumulator, progress, sums = std::move(sums)]() mutable {
    accumulator.restore(in.op().c_str(), progress, std::move(sums));
  });
}

}  // namespace accrue::detail
