// Loading a published model into a module: match the names, check everything, then copy in pieces.
#include <accrue/safetensors.h>
#include <accrue/stream.h>

#include <algorithm>
#include <set>
#include <span>
#include <unordered_map>

#include "runtime/core/function_ref.h"
#include "runtime/io/model_files.h"
#include "runtime/io/parts.h"
#include "runtime/tensor/revision.h"

namespace accrue::detail {
namespace {

constexpr const char* kLoadWeights = "load_weights";
/// The most elements of a tensor that are read at a time.
constexpr std::int64_t kPieceElements = std::int64_t{1} << 18;

struct Source {
  std::string_view name;
  const SafetensorsReader* file;
};

/// One of the model's tensors. If it is tied, it has several names and may have several sources.
struct Target {
  Tensor tensor;
  std::vector<std::string> names;
  std::vector<Source> sources;
};

/// Tensors are tied if they have the same elements, whether as one handle or through set_data.
std::vector<Target> targets_of(const nn::Module& model) {
  std::vector<Target> targets;
  std::unordered_multimap<const std::byte*, std::size_t> by_address;
  for (const auto& list : {model.named_parameters(), model.named_buffers()}) {
    for (const auto& each : list) {
      const Tensor& tensor = each.value();
      const std::byte* address = strided_impl(kLoadWeights, tensor).data;
      const auto [first, last] = by_address.equal_range(address);
      auto place = std::find_if(first, last, [&](const auto& known) {
        return Revision::of(targets[known.second].tensor) == Revision::of(tensor);
      });
      if (place == last) {
        place = by_address.emplace(address, targets.size());
        targets.push_back({tensor.detach()});
      }
      targets[place->second].names.push_back(each.key());
    }
  }
  return targets;
}

struct Unmatched {
  std::vector<std::string_view> missing;
  std::vector<std::string_view> unused;
};

/// Gives each target its sources.
Unmatched match_names(std::vector<Target>& targets, const ModelFiles& files) {
  Unmatched unmatched;
  std::set<std::string_view> used;
  for (Target& target : targets) {
    for (const std::string& name : target.names) {
      const auto found = files.tensors().find(name);
      if (found == files.tensors().end()) continue;
      target.sources.push_back({found->first, found->second});
      used.insert(found->first);
    }
    if (target.sources.empty()) {
      unmatched.missing.insert(unmatched.missing.end(), target.names.begin(), target.names.end());
    }
  }
  for (const auto& [name, file] : files.tensors()) {
    if (!used.contains(name) && !name.starts_with(kReserved)) unmatched.unused.emplace_back(name);
  }
  return unmatched;
}

/// A sentence that quotes the first few names, or nothing if there are none.
std::string listed(const char* subject, std::span<const std::string_view> names) {
  constexpr std::size_t kMostListed = 4;
  if (names.empty()) return "";
  std::string text = subject + excerpt(names.front());
  for (std::size_t i = 1; i < std::min(names.size(), kMostListed); ++i) {
    text += ", " + excerpt(names[i]);
  }
  if (names.size() > kMostListed) text += concat({" and ", names.size() - kMostListed, " more"});
  return text + ". ";
}

/// Visits views that cover `tensor`, each with the row-major position of its first element.
void for_each_piece(const Tensor& tensor, FunctionRef<void(const Tensor&, std::int64_t)> visit,
                    std::int64_t first = 0) {
  if (tensor.numel() <= kPieceElements) return visit(tensor, first);
  const std::int64_t rows = tensor.size(0);
  const std::int64_t row_elements = tensor.numel() / rows;
  const std::int64_t step = std::max<std::int64_t>(kPieceElements / row_elements, 1);
  for (std::int64_t row = 0; row < rows; row += step) {
    for_each_piece(step == 1 ? tensor[row] : tensor.narrow(0, row, std::min(step, rows - row)),
                   visit, first + row * row_elements);
  }
}

void check_source(const Tensor& tensor, const Source& source) {
  const auto& [name, file] = source;
  const IntArrayRef sizes = file->entry(name).sizes;
  ACCRUE_CHECK(sizes == tensor.sizes(), file->op(), ": tensor ", excerpt(name), " has shape ",
               sizes, " in the file, but ", tensor.sizes(),
               " in the model. Build the model with the configuration of these weights.");
  const ScalarType type = file->dtype(name);
  ACCRUE_CHECK(isFloatingType(type) == tensor.is_floating_point(), file->op(), ": tensor ",
               excerpt(name), " is ", type, " in the file, but ", tensor.dtype(),
               " in the model, and integers are not converted to or from floating types. ",
               tensor.is_floating_point() ? "If the weights are quantized, use unquantized ones."
                                          : "Give the model's tensor a floating type.");
}

/// Reads the tensors whose values can be wrong: integers, and ties that are stored more than once.
void check_values(const Target& target, const Tensor& piece, std::int64_t first) {
  Tensor agreed;
  for (const auto& [name, file] : target.sources) {
    const Tensor stored = file->read(name, first, piece.sizes());
    const Tensor values = stored.to(piece.dtype());
    ACCRUE_CHECK(piece.is_floating_point() || same_bits(values.to(kInt64), stored.to(kInt64)),
                 file->op(), ": tensor ", excerpt(name), " holds values that do not fit ",
                 piece.dtype(), ". Give the model's tensor the file's type, ", stored.dtype(), ".");
    ACCRUE_CHECK(!agreed.defined() || same_bits(agreed, values), file->op(), ": tensors ",
                 excerpt(target.sources.front().name), " and ", excerpt(name),
                 " differ, but the model ties them. Build the model without that tie.");
    agreed = values;
  }
}

void check_target(const std::string& op, const Target& target) {
  const TensorImpl& self = impl(target.tensor);
  ACCRUE_CHECK(self.dense || !overlaps_itself(self.sizes, self.strides), op, ": elements of ",
               excerpt(target.names.front()),
               " share an address, so it cannot be loaded. Clone it first.");
  for (const Source& source : target.sources) check_source(target.tensor, source);
  if (target.sources.size() == 1 && isFloatingType(self.dtype)) return;
  for_each_piece(target.tensor, [&](const Tensor& piece, std::int64_t first) {
    check_values(target, piece, first);
  });
}

void load_target(const Target& target) {
  const Source& source = target.sources.front();
  for_each_piece(target.tensor, [&](const Tensor& piece, std::int64_t first) {
    piece.copy_(source.file->read(source.name, first, piece.sizes()));
    // A queued copy holds its piece in host memory.
    if (!piece.device().is_cpu()) current_stream(piece.device()).synchronize();
  });
}

}  // namespace

void load_weights(std::string_view path, nn::Module& model, const LoadOptions& options,
                  const NameVisitor& on_missing, const NameVisitor& on_unused) {
  const ModelFiles files(kLoadWeights, path);
  std::vector<Target> targets = targets_of(model);
  const auto [missing, unused] = match_names(targets, files);
  ACCRUE_CHECK(!options.strict || (missing.empty() && unused.empty()), files.op(),
               ": its tensors are not the model's. ", listed("The file lacks ", missing),
               listed("The model lacks ", unused),
               "Build the model with the names and configuration of these weights, or pass "
               "{.strict = false} to load those that match.");
  for (const Target& target : targets) {
    if (!target.sources.empty()) check_target(files.op(), target);
  }
  for (const std::string_view name : missing) on_missing(name);
  for (const std::string_view name : unused) on_unused(name);
  for (const Target& target : targets) {
    if (!target.sources.empty()) load_target(target);
  }
}

}  // namespace accrue::detail
