// Archives in memory. runtime/io/archive_file.cpp turns them into bytes and back.
#include <algorithm>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/core/text.h"
#include "runtime/serialize/entries.h"

namespace accrue::detail {

const std::shared_ptr<WrittenEntries>& WrittenEntries::of(serialize::OutputArchive& archive) {
  if (!archive.entries_) archive.entries_ = std::make_shared<WrittenEntries>();
  return archive.entries_;
}

void WrittenEntries::add(Entry entry) {
  const auto [place, is_new] = positions.emplace(entry.key, list.size());
  if (is_new) return list.push_back(std::move(entry));
  ACCRUE_CHECK(!list[place->second].nested == !entry.nested, "OutputArchive::write: the key ",
               json_string(entry.key), " is used for both an archive and a value.");
  list[place->second] = std::move(entry);
}

bool WrittenEntries::holds(const WrittenEntries& other) const {
  return this == &other || std::ranges::any_of(list, [&](const Entry& each) {
           return each.nested && each.nested->holds(other);
         });
}

const ArchiveScope& ArchiveScope::of(const serialize::InputArchive& archive) {
  if (!archive.scope_) {
    const auto nothing = std::make_shared<LoadedEntries>();
    nothing->op = "InputArchive: before load_from";
    archive.scope_ = ArchiveScope{.file = nothing}.archive().scope_;
  }
  return *archive.scope_;
}

serialize::InputArchive ArchiveScope::archive() const {
  serialize::InputArchive result;
  result.scope_ = std::make_shared<ArchiveScope>(*this);
  return result;
}

std::string ArchiveScope::name(std::string_view key) const {
  return json_string(prefix + std::string(key));
}

ArchiveScope ArchiveScope::nested(std::string_view key) const {
  return {file, prefix + std::string(key) + '.', ties};
}

const ArchiveScope::Entry* ArchiveScope::find(std::string_view key) const {
  const auto found = file->by_name.find(prefix + std::string(key));
  return found == file->by_name.end() ? nullptr : &found->second;
}

const SavedValue& ArchiveScope::value(std::string_view key, bool (SavedValue::*is_kind)() const,
                                      const char* kind) const {
  const Entry* entry = find(key);
  ACCRUE_CHECK(entry && (entry->value.*is_kind)(), missing(key, kind));
  return entry->value;
}

std::string ArchiveScope::missing(std::string_view key, const char* kind) const {
  constexpr std::size_t kMostListed = 4;
  std::string text = concat({op(), ": it has no ", kind, " under ", name(key), "."});
  const std::vector<std::string_view> others = keys();
  for (std::size_t i = 0; i < std::min(others.size(), kMostListed); ++i) {
    text += (i == 0 ? " It has " : ", ") + name(others[i]);
  }
  if (others.size() > kMostListed) text += concat({" and ", others.size() - kMostListed, " more"});
  return others.empty() ? text : text + '.';
}

std::vector<std::string_view> ArchiveScope::keys() const {
  const auto is_nested = [&](std::string_view key) {
    for (std::size_t dot = key.find('.'); dot != key.npos; dot = key.find('.', dot + 1)) {
      const Entry* outer = find(key.substr(0, dot));
      if (outer && outer->is_archive) return true;
    }
    return false;
  };
  std::map<std::size_t, std::string_view> ordered;
  for (auto each = file->by_name.lower_bound(prefix);
       each != file->by_name.end() && each->first.starts_with(prefix); ++each) {
    const std::string_view key = std::string_view(each->first).substr(prefix.size());
    if (!is_nested(key)) ordered.emplace(each->second.position, key);
  }
  std::vector<std::string_view> list;
  list.reserve(ordered.size());
  for (const auto& [position, key] : ordered) list.push_back(key);
  return list;
}

void replace_data(const Tensor& leaf, const Tensor& values) {
  const bool moves = leaf.device() != values.device();
  if (leaf.sizes() != values.sizes() && leaf.grad().defined()) leaf.mutable_grad() = Tensor();
  leaf.set_data(values);
  if (moves) leaf_sum(leaf).convert();
}

}  // namespace accrue::detail

namespace accrue::serialize {

using detail::ArchiveScope;
using detail::SavedValue;
using detail::WrittenEntries;

void OutputArchive::write(std::string_view key, const Tensor& tensor, bool /*is_buffer*/) {
  write(key, SavedValue(tensor));
}

void OutputArchive::write(std::string_view key, const SavedValue& value) {
  WrittenEntries::of(*this)->add({std::string(key), value, nullptr});
}

void OutputArchive::write(std::string_view key, OutputArchive& nested) {
  ACCRUE_CHECK(!WrittenEntries::of(nested)->holds(*WrittenEntries::of(*this)),
               "OutputArchive::write: ", detail::json_string(key),
               " would make an archive hold itself.");
  entries_->add({std::string(key), {}, nested.entries_});
}

bool InputArchive::try_read(std::string_view key, Tensor& tensor, bool /*is_buffer*/) {
  const ArchiveScope& scope = ArchiveScope::of(*this);
  const ArchiveScope::Entry* entry = scope.find(key);
  if (!entry || !entry->value.isTensor()) return false;
  const Tensor& saved = entry->value.toTensor();
  if (!saved.defined() || !tensor.defined() || !tensor.is_leaf()) {
    tensor = saved;
    return true;
  }
  ACCRUE_CHECK(saved.dtype() == tensor.dtype(), scope.op(), ": tensor ", scope.name(key), " is ",
               saved.dtype(), ", but the tensor that it is read into is ", detail::Describe{tensor},
               ". Read it into an undefined tensor, and convert that.");
  detail::replace_data(tensor, entry->has_device ? saved : saved.detach().to(tensor.device()));
  return true;
}

bool InputArchive::try_read(std::string_view key, SavedValue& value) {
  const ArchiveScope::Entry* entry = ArchiveScope::of(*this).find(key);
  if (!entry || entry->is_archive) return false;
  value = entry->value;
  return true;
}

bool InputArchive::try_read(std::string_view key, InputArchive& nested) {
  const ArchiveScope& scope = ArchiveScope::of(*this);
  const ArchiveScope inner = scope.nested(key);
  // A plain safetensors file lists no archives, but its dotted names imply them.
  const ArchiveScope::Entry* entry = scope.find(key);
  const auto first = scope.file->by_name.lower_bound(inner.prefix);
  const bool is_implied =
      first != scope.file->by_name.end() && first->first.starts_with(inner.prefix);
  if (!is_implied && !(entry && entry->is_archive)) return false;
  nested = inner.archive();
  return true;
}

void InputArchive::read(std::string_view key, Tensor& tensor, bool is_buffer) {
  ACCRUE_CHECK(try_read(key, tensor, is_buffer), ArchiveScope::of(*this).missing(key, "tensor"));
}

void InputArchive::read(std::string_view key, SavedValue& value) {
  ACCRUE_CHECK(try_read(key, value), ArchiveScope::of(*this).missing(key, "value"));
}

void InputArchive::read(std::string_view key, InputArchive& nested) {
  ACCRUE_CHECK(try_read(key, nested), ArchiveScope::of(*this).missing(key, "archive"));
}

void InputArchive::visit_keys(const std::function<void(std::string_view)>& visit) const {
  for (const std::string_view key : ArchiveScope::of(*this).keys()) visit(key);
}

}  // namespace accrue::serialize
