#include <accrue/ops.h>

#include <algorithm>
#include <limits>
#include <span>

#include "runtime/io/parts.h"
#include "runtime/tensor/tensor_impl.h"
#include "runtime/train/accumulator.h"

namespace accrue::detail {
namespace {

using Use = OrderedSum::Use;

constexpr const char* kPrefix = "accrue/window/";
constexpr const char* kUseKinds[] = {"products", "lookups", "columns"};

std::string key(const std::string& name) { return kPrefix + name; }
std::string sum_prefix(const std::string& name) { return key("sums/" + name + '/'); }
std::string use_prefix(const std::string& sum, std::size_t i) {
  return sum + "uses/" + std::to_string(i) + '/';
}

/// The options that give an open window's sums their meaning.
std::map<std::string, std::string> binding_options(const AccumulatorOptions& options) {
  return {{"precision", precision_name(options.precision)},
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
  for (std::size_t i = 0; i < part.uses.size(); ++i) {
    const Use& use = part.uses[i];
    const std::string name = use_prefix(prefix, i);
    out.add_metadata(name + "kind", kUseKinds[use.kind]);
    if (use.sum.defined()) out.add(name + "sum", use.sum);
    if (use.waiting == 0) continue;
    out.add(name + "left", use.left);
    out.add(name + "right", use.right);
  }
}

void check_rows(ArchiveReader& in, const std::string& name, const Tensor& rows,
                const Tensor& parameter) {
  for (const std::int64_t row : std::span(rows.data_ptr<std::int64_t>(), rows.numel())) {
    ACCRUE_CHECK(row >= 0 && row < parameter.size(0), in.op(), ": tensor ", excerpt(name),
                 " holds row ", row, ", but the parameter has ", parameter.size(0), ".");
  }
}

Use read_use(ArchiveReader& in, const std::string& prefix, const Tensor& parameter,
             ScalarType type) {
  const std::string& kind = in.text(prefix + "kind");
  const std::size_t place = std::ranges::find(kUseKinds, kind) - std::begin(kUseKinds);
  ACCRUE_CHECK(place < std::size(kUseKinds), in.op(), ": ", excerpt(prefix + "kind"), " is ",
               excerpt(kind), ", but must be products, lookups or columns.");
  Use use{static_cast<Use::Kind>(place)};
  if (in.has_tensor(prefix + "sum")) {
    use.sum =
        in.tensor(prefix + "sum", use.kind == Use::kColumns ? kFloat64 : type, parameter.sizes())
            .to(parameter.device());
  }
  const std::string left = prefix + "left", right = prefix + "right";
  if (use.kind == Use::kColumns || !in.has_tensor(right)) return use;

  const bool is_lookup = use.kind == Use::kLookups;
  const std::vector<std::int64_t>& sizes = in.entry(right).sizes;
  const ScalarType row_type = in.dtype(right);
  ACCRUE_CHECK(
      sizes.size() == 2 && sizes[1] > 0 && isFloatingType(row_type) &&
          (is_lookup ? parameter.dim() == 2 && parameter.size(1) == sizes[1]
                     : compute_type(row_type) == type && parameter.numel() % sizes[1] == 0),
      in.op(), ": tensor ", excerpt(right), " is ", row_type, " ", IntArrayRef(sizes),
      ", which cannot be rows for the gradient of ", Describe{parameter}, ".");
  use.waiting = sizes[0];
  use.left = is_lookup ? in.tensor(left, kInt64, {use.waiting})
                       : in.tensor(left, row_type, {use.waiting, parameter.numel() / sizes[1]});
  if (is_lookup) check_rows(in, left, use.left, parameter);
  use.left = use.left.to(parameter.device());
  use.right = in.tensor(right, row_type, sizes).to(parameter.device());
  return use;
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

  check_rows(in, name, rows, parameter);
  const std::span numbers(rows.data_ptr<std::int64_t>(), rows.numel());
  ACCRUE_CHECK(
      !coalesced || std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end(),
      in.op(), ": tensor ", excerpt(name), " is said to be coalesced, but does not ascend.");
  return make_sparse(in.op().c_str(), parameter.sizes(), rows.to(parameter.device()),
                     in.tensor(prefix + "sum", type, sizes).to(parameter.device()), coalesced);
}

PartialSum read_sum(ArchiveReader& in, const std::string& prefix, const Tensor& parameter,
                    ScalarType type, const AccumulatorOptions& options) {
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
  if (options.precision == Precision::Kahan && in.has_tensor(prefix + "compensation")) {
    part.compensation = read_like(in, prefix + "compensation", parameter, type);
  }
  while (options.split_invariant && layout == "dense" &&
         in.has_text(use_prefix(prefix, part.uses.size()) + "kind")) {
    part.uses.push_back(read_use(in, use_prefix(prefix, part.uses.size()), parameter, type));
  }
  return part;
}

std::optional<double> real_if_there(ArchiveReader& in, const char* name) {
  return in.has_text(key(name)) ? std::optional(in.real(key(name))) : std::nullopt;
}

bool flag_if_there(ArchiveReader& in, const char* name) {
  return in.has_text(key(name)) && in.count(key(name), 1) == 1;
}

AccumulatorImpl::Progress read_progress(ArchiveReader& in, const AccumulatorOptions& options) {
  constexpr double kGreatest = std::numeric_limits<double>::max();
  AccumulatorImpl::Progress progress;
  WindowCounters& counters = progress.counters;
  counters.position = in.count(key("position"));
  if (in.has_text(key("steps"))) progress.steps = in.count(key("steps"));
  const std::int64_t steps = progress.steps.value_or(options.steps);
  ACCRUE_CHECK(counters.position < steps, in.op(), ": its window has had ", counters.position,
               " micro-batches, so steps must be more than that, but is ", steps, ".");
  counters.weight = in.real(key("weight"), 0, counters.position > 0 ? kGreatest : 0);
  counters.is_bounded = flag_if_there(in, "bounded");
  const double least = counters.weight > 0 ? std::numeric_limits<double>::denorm_min() : 0;
  const double heaviest = counters.is_bounded ? std::max(counters.weight, 1.0) : counters.weight;
  counters.first_weight = in.real(key("first_weight"), least, std::min(2 * heaviest, kGreatest));
  // Rounding changes no seed by more than a factor of 2, except to flush a light one to zero.
  counters.seeded_weight =
      in.has_text(key("seeded_weight"))
          ? in.real(key("seeded_weight"), std::max(least, counters.first_weight / 4),
                    2 * counters.weight)
          : counters.weight;
  counters.windows = in.count(key("windows"));
  counters.skipped = in.count(key("skipped"), counters.windows);
  progress.grad_norm = real_if_there(in, "grad_norm");
  progress.mean_loss = real_if_there(in, "mean_loss");

  const double scale = in.real(key("loss_scale"), std::numeric_limits<float>::min(),
                               std::numeric_limits<float>::max());
  const std::int64_t finite_run = in.count(key("finite_run"));
  const bool is_held = flag_if_there(in, "scale_is_held");
  // Between windows, loss scaling may be turned on or off.
  const bool was_scaled = in.count(key("loss_scaling"), 1) == 1;
  if (options.loss_scaling) {
    progress.loss_scale = {was_scaled ? scale : options.loss_scaling->initial, finite_run, is_held};
  }
  return progress;
}

}  // namespace

std::int64_t save_window(ArchiveWriter& out, AccumulatorImpl& accumulator, const Weights& weights) {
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

  std::int64_t version = counters.first_weight > counters.weight ? 2 : 1;
  const auto add_in_version_2 = [&](const char* name, auto value) {
    out.add_number(key(name), value);
    version = 2;
  };
  if (progress.steps) add_in_version_2("steps", *progress.steps);
  if (progress.loss_scale.is_held) add_in_version_2("scale_is_held", 1);
  if (progress.mean_loss) add_in_version_2("mean_loss", *progress.mean_loss);
  if (counters.position == 0) return version;
  if (counters.is_bounded) add_in_version_2("bounded", 1);
  if (accumulator.options().split_invariant) add_in_version_2("split_invariant", 1);
  if (const LossSum& losses = accumulator.losses(); losses.is_known()) {
    add_in_version_2("loss_sum", losses.total().item<double>());
  }
  return version;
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

  const bool is_invariant = accumulator.options().split_invariant;
  ACCRUE_CHECK(!is_open || flag_if_there(in, "split_invariant") == is_invariant, in.op(),
               ": its open window ", is_invariant ? "is not" : "is",
               " split-invariant, but this accumulator ", is_invariant ? "is." : "is not.");
  const LossSum losses = is_open ? LossSum(real_if_there(in, "loss_sum")) : LossSum();

  const SumSet& set = accumulator.sums();
  std::vector<PartialSum> sums(set.leaves().size());
  for (std::size_t i = 0; is_open && i < sums.size(); ++i) {
    const Tensor& parameter = set.leaves()[i];
    sums[i] = read_sum(in, sum_prefix(weights.name_of(parameter)), parameter, set.sum_type(i),
                       accumulator.options());
  }
  in.check_all_read(kPrefix, "accumulator");
  in.defer([&in, &accumulator, progress, losses, sums = std::move(sums)]() mutable {
    accumulator.restore(in.op().c_str(), progress, std::move(sums), losses);
  });
}

}  // namespace accrue::detail
