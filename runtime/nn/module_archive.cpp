// A module in an archive: its own tensors by name, and an archive for each child.
#include <accrue/grad_mode.h>
#include <accrue/serialize.h>

#include <algorithm>
#include <string>
#include <unordered_map>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/core/text.h"
#include "runtime/serialize/entries.h"
#include "runtime/tensor/revision.h"

namespace accrue::detail {
namespace {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
using NamedModules = std::vector<std::pair<std::string, std::shared_ptr<nn::Module>>>;

NamedTensors own_tensors(const char* op, const nn::Module& module) {
  NamedTensors list;
  const auto parameters = module.named_parameters(false);
  for (const auto& each : parameters) list.emplace_back(each.key(), each.value());
  for (const auto& each : module.named_buffers(false)) {
    ACCRUE_CHECK(!parameters.contains(each.key()), op, ": ", module.name(),
                 " has both a parameter and a buffer named ", json_string(each.key()), ".");
    list.emplace_back(each.key(), each.value());
  }
  return list;
}

NamedModules stored_children(const nn::Module& module) {
  NamedModules list;
  for (const auto& each : module.named_children()) {
    if (each.value()->is_serializable()) list.emplace_back(each.key(), each.value());
  }
  return list;
}

const ArchiveScope::Entry* find_tensor(const ArchiveScope& scope, std::string_view key) {
  const ArchiveScope::Entry* entry = scope.find(key);
  return entry && entry->value.isTensor() && entry->value.toTensor().defined() ? entry : nullptr;
}

bool same_values(const Tensor& a, const Tensor& b) {
  if (Revision::of(a) == Revision::of(b)) return true;
  if (a.sizes() != b.sizes() || a.dtype() != b.dtype()) return false;
  const Tensor x = a.to_dense().cpu();
  const Tensor y = b.to_dense().cpu();
  return x.eq(y).logical_or(x.ne(x).logical_and(y.ne(y))).all().item<bool>();
}

/// Finds the tensors of a tree that have the same elements, as one handle or through set_data.
/// Other writers keep any one of their names, or all of them.
class TieFinder {
 public:
  void add(const nn::Module& module, const ArchiveScope& scope) {
    for (const auto& [key, tensor] : own_tensors(scope.op().c_str(), module)) {
      Tie& tie = tie_of(tensor);
      tie.tensors.push_back(tensor);
      const ArchiveScope::Entry* entry = find_tensor(scope, key);
      if (!entry) continue;
      ACCRUE_CHECK(!tie.entry || same_values(tie.entry->value.toTensor(), entry->value.toTensor()),
                   scope.op(), ": tensors ", tie.name, " and ", scope.name(key),
                   " differ, but the module ties them.");
      tie.entry = entry;
      tie.name = scope.name(key);
    }
    for (const auto& [key, child] : stored_children(module)) add(*child, scope.nested(key));
  }

  std::shared_ptr<const ArchiveScope::Ties> ties() const {
    auto found = std::make_shared<ArchiveScope::Ties>();
    for (const auto& [address, tie] : by_address_) {
      if (!tie.entry || tie.tensors.size() == 1) continue;
      for (const Tensor& each : tie.tensors) found->emplace(&impl(each), tie.entry);
    }
    return found;
  }

 private:
  struct Tie {
    std::vector<Tensor> tensors;
    const ArchiveScope::Entry* entry = nullptr;
    std::string name;  ///< The entry's.
  };

  Tie& tie_of(const Tensor& tensor) {
    const auto [first, last] = by_address_.equal_range(impl(tensor).data);
    const auto known = std::find_if(first, last, [&](const auto& each) {
      return Revision::of(each.second.tensors[0]) == Revision::of(tensor);
    });
    return (known == last ? by_address_.emplace(impl(tensor).data, Tie()) : known)->second;
  }

  std::unordered_multimap<const std::byte*, Tie> by_address_;
};

/// One of a module's tensors, and what the archive has for it.
class TensorLoad {
 public:
  TensorLoad(const ArchiveScope& scope, std::string_view key, const Tensor& tensor)
      : scope_(scope), key_(key), tensor_(tensor), entry_(find_tensor(scope, key)) {
    const auto tied = scope.ties->find(&impl(tensor));
    if (!entry_ && tied != scope.ties->end()) entry_ = tied->second;
  }

  /// Why `apply` cannot be called, or nothing.
  std::string fault() const {
    if (!entry_) return scope_.missing(key_, "tensor");
    const auto because = [&](const char* advice) {
      return concat({scope_.op(), ": tensor ", scope_.name(key_), " is ", Describe{saved()},
                     ", but the module's is ", Describe{tensor_}, ". ", advice});
    };
    if (saved().dtype() != tensor_.dtype()) {
      return because("Convert the module first, or use load_weights, which converts the file's.");
    }
    const bool fits = saved().sizes() == tensor_.sizes();
    if ((!fits && tensor_.numel() > 0) || saved().is_sparse() != tensor_.is_sparse()) {
      return because("Build the module with the configuration of these weights.");
    }
    if (is_in_place()) return "";
    if (!tensor_.is_leaf()) return because("Only a leaf can take other memory. Detach it first.");
    if ((!fits || device() != tensor_.device()) && leaf_sum(tensor_).own_buffer().defined()) {
      return because("Its gradient buffer keeps it as it is. Pass its device to load.");
    }
    return "";
  }

  void apply() const {
    if (is_in_place()) {
      tensor_.copy_(saved());
    } else {
      replace_data(tensor_, saved().detach().to(device(), tensor_.dtype(), false, true));
    }
  }

 private:
  const Tensor& saved() const { return entry_->value.toTensor(); }
  Device device() const { return entry_->has_device ? saved().device() : tensor_.device(); }

  /// Writing the memory that it has keeps its views and ties, and the addresses that graphs hold.
  bool is_in_place() const {
    const TensorImpl& self = impl(tensor_);
    return !self.sparse && device() == self.device && saved().sizes() == self.sizes &&
           (self.dense || !overlaps_itself(self.sizes, self.strides));
  }

  const ArchiveScope& scope_;
  std::string_view key_;
  const Tensor& tensor_;
  const ArchiveScope::Entry* entry_;
};

/// Whether Module::load would succeed for the whole tree, if no module overrode it.
bool tree_fits(const nn::Module& module, const ArchiveScope& scope) {
  const auto tensor_fits = [&](const auto& each) {
    return TensorLoad(scope, each.first, each.second).fault().empty();
  };
  const auto child_fits = [&](const auto& each) {
    return tree_fits(*each.second, scope.nested(each.first));
  };
  return std::ranges::all_of(own_tensors(scope.op().c_str(), module), tensor_fits) &&
         std::ranges::all_of(stored_children(module), child_fits);
}

}  // namespace
}  // namespace accrue::detail

namespace accrue {

void nn::Module::save(serialize::OutputArchive& archive) const {
  for (const auto& [key, tensor] : detail::own_tensors("Module::save", *this)) {
    archive.write(key, tensor);
  }
  for (const auto& [key, child] : detail::stored_children(*this)) {
    serialize::OutputArchive nested;
    child->save(nested);
    archive.write(key, nested);
  }
}

void nn::Module::load(serialize::InputArchive& archive) {
  const NoGradGuard no_grad;
  detail::ArchiveScope scope = detail::ArchiveScope::of(archive);
  if (!scope.ties) {
    detail::TieFinder finder;
    finder.add(*this, scope);
    scope.ties = finder.ties();
  }
  const detail::NamedTensors tensors = detail::own_tensors(scope.op().c_str(), *this);
  for (const auto& [key, tensor] : tensors) {
    const std::string fault = detail::TensorLoad(scope, key, tensor).fault();
    ACCRUE_CHECK(fault.empty(), fault);
  }

  // A child that does not fit may have a `load` of its own that copes. If it has none, it throws.
  // So such children go first, while nothing has been written.
  detail::NamedModules below = detail::stored_children(*this);
  std::stable_partition(below.begin(), below.end(), [&](const auto& each) {
    return !detail::tree_fits(*each.second, scope.nested(each.first));
  });
  for (const auto& [key, child] : below) {
    serialize::InputArchive nested = scope.nested(key).archive();
    child->load(nested);
  }
  for (const auto& [key, tensor] : tensors) detail::TensorLoad(scope, key, tensor).apply();
}

serialize::OutputArchive& serialize::operator<<(OutputArchive& archive,
                                                const std::shared_ptr<const nn::Module>& module) {
  ACCRUE_CHECK(module, "save: the module is null.");
  module->save(archive);
  return archive;
}

serialize::InputArchive& serialize::operator>>(InputArchive& archive,
                                               const std::shared_ptr<nn::Module>& module) {
  ACCRUE_CHECK(module, "load: the module is null.");
  module->load(archive);
  return archive;
}

}  // namespace accrue
