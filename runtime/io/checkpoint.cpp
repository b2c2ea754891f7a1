#include <accrue/checkpoint.h>
#include <accrue/grad_mode.h>

#include "runtime/io/parts.h"
#include "runtime/tensor/random.h"
#include "runtime/train/accumulator.h"

namespace accrue {

struct detail::SavedValueAccess {
  static std::string key(const accrue::SavedValue& value) {
    return "accrue/values/" + std::string(value.name_.begin(), value.name_.end());
  }
  static const auto& variable(const accrue::SavedValue& value) { return value.variable_; }
};

namespace {

using detail::ArchiveReader;
using detail::ArchiveWriter;
using detail::SavedValueAccess;

constexpr std::int64_t kVersion = 2;
constexpr const char* kVersionKey = "accrue/version";
constexpr const char* kSeedKey = "accrue/random/seed";
constexpr const char* kCallsKey = "accrue/random/calls";
constexpr const char* kRankKey = "accrue/random/rank";
constexpr const char* kWindowRankKey = "accrue/window/rank";

void save_value(ArchiveWriter& out, const SavedValue& value) {
  const std::string key = SavedValueAccess::key(value);
  const auto& variable = SavedValueAccess::variable(value);
  if (const auto* integer = std::get_if<std::int64_t*>(&variable)) {
    out.add_number(key, **integer);
  } else if (const auto* real = std::get_if<double*>(&variable)) {
    out.add_number(key, **real);
  } else {
    const auto& text = std::get<detail::TextVariable>(variable);
    out.add_metadata(key, text.get(text.object));
  }
}

void load_value(ArchiveReader& in, const SavedValue& value) {
  const std::string key = SavedValueAccess::key(value);
  const auto& variable = SavedValueAccess::variable(value);
  if (const auto* integer = std::get_if<std::int64_t*>(&variable)) {
    in.defer([integer, saved = in.integer(key)] { **integer = saved; });
  } else if (const auto* real = std::get_if<double*>(&variable)) {
    in.defer([real, saved = in.real(key)] { **real = saved; });
  } else {
    const auto& text = std::get<detail::TextVariable>(variable);
    in.defer([&text, saved = in.text(key)] { text.set(text.object, saved); });
  }
}

void check_version(ArchiveReader& in, const TrainingState& state) {
  if (!in.has_text(kVersionKey)) {
    ACCRUE_CHECK(state.model && !state.optimizer && !state.accumulator && state.values.empty(),
                 in.op(), ": it has no ", kVersionKey,
                 ", so it is not a checkpoint. Only a model can be loaded from it.");
    return;
  }
  const std::int64_t version = in.integer(kVersionKey);
  ACCRUE_CHECK(version >= 1 && version <= kVersion, in.op(), ": it has format version ", version,
               ", but this accrue reads versions 1 to ", kVersion, ".",
               version > kVersion ? " Use a newer accrue." : "");
}

std::optional<int> group_rank(const char* op, const TrainingState& state) {
  if (!state.accumulator) return {};
  const auto& group = detail::AccumulatorImpl::of(op, *state.accumulator).options().group;
  return group ? std::optional(group->rank()) : std::nullopt;
}

void load_random(ArchiveReader& in, std::optional<int> in_group) {
  ACCRUE_CHECK(in.has_text(kSeedKey), in.op(),
               ": it was saved without the random state. Set TrainingState::random to false.");
  const detail::RandomTicket saved{in.integer(kSeedKey), in.count(kCallsKey)};
  // Without a group, the window of a version 1 file says rank 0 whichever process saved it.
  const char* key = in_group && !in.has_text(kRankKey) ? kWindowRankKey : kRankKey;
  if (!in.has_text(key)) return in.defer([saved] { detail::set_random_state(saved); });
  in.defer([saved, owner = in.count(key), rank = in_group ? in_group : detail::job_rank()] {
    detail::restore_random_state(saved, owner, rank);
  });
}

}  // namespace

void save_checkpoint(std::string_view path, const TrainingState& state) {
  constexpr const char* kOp = "save_checkpoint";
  const NoGradGuard no_grad;
  ArchiveWriter out(kOp, path);
  // Python's loaders ask whose conventions the tensors follow.
  out.add_metadata("format", "pt");

  const detail::Weights weights(kOp, state);
  weights.save(out);
  if (state.optimizer) save_optimizer(out, *state.optimizer, weights);
  const std::int64_t version =
      state.accumulator
          ? save_window(out, detail::AccumulatorImpl::of(kOp, *state.accumulator), weights)
          : 1;
  out.add_number(kVersionKey, version);
  for (const SavedValue& each : state.values) save_value(out, each);
  if (state.random) {
    const detail::RandomTicket next = detail::random_state();
    out.add_number(kSeedKey, next.seed);
    out.add_number(kCallsKey, next.call);
    const int rank = group_rank(kOp, state).value_or(detail::job_rank().value_or(0));
    if (rank != 0 || version > 1 || !state.accumulator) out.add_number(kRankKey, rank);
  }
  out.commit();
}

void load_checkpoint(std::string_view path, const TrainingState& state) {
  constexpr const char* kOp = "load_checkpoint";
  const NoGradGuard no_grad;
  ArchiveReader in(kOp, path);
  check_version(in, state);

  for (const SavedValue& each : state.values) load_value(in, each);
  if (state.random && in.has_text(kVersionKey)) load_random(in, group_rank(kOp, state));
  // The window comes after the weights, or it would find them changed in mid-window.
  const detail::Weights weights(kOp, state);
  weights.load(in);
  if (state.optimizer) load_optimizer(in, *state.optimizer, weights);
  if (state.accumulator)
    load_window(in, detail::AccumulatorImpl::of(kOp, *state.accumulator), weights);
  in.apply();
}

}  // namespace accrue
