#include <accrue/detail/saved_data.h>

#include "runtime/core/check.h"

namespace accrue::detail {

const SavedValue& SavedValue::as(Kind kind) const {
  constexpr const char* kNames[] = {
      "nothing",        "a bool",   "an integer",        "a real number",
      "a string",       "a tensor", "a list of tensors", "a list of integers",
      "a list of reals"};
  ACCRUE_CHECK(kind == kind_, "saved_data: asked for ", kNames[kind], ", but the entry holds ",
               kNames[kind_], ".");
  return *this;
}

ScalarType SavedValue::toScalarType() const {
  const std::int64_t code = toInt();
  ACCRUE_CHECK(code >= 0 && code < kScalarTypeCount, "saved_data: ", code, " is not a ScalarType.");
  return static_cast<ScalarType>(code);
}

std::vector<std::int64_t> SavedValue::toIntVector() const {
  std::vector<std::int64_t> list;
  for (const Scalar& each : as(Ints).numbers_) list.push_back(each.toLong());
  return list;
}

std::vector<double> SavedValue::toDoubleVector() const {
  std::vector<double> list;
  for (const Scalar& each : as(Doubles).numbers_) list.push_back(each.toDouble());
  return list;
}

SavedValue& SavedData::operator[](std::string_view key) {
  if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
  return entries_[Key{{key.begin(), key.end()}}];
}

std::vector<Tensor> SavedData::tensors() const {
  std::vector<Tensor> all;
  for (const auto& [key, value] : entries_) {
    all.insert(all.end(), value.tensors_.begin(), value.tensors_.end());
  }
  return all;
}

const SavedValue& SavedData::at(std::string_view key) const {
  const auto found = entries_.find(key);
  ACCRUE_CHECK(found != entries_.end(), "saved_data: there is no entry \"", key, "\".");
  return found->second;
}

}  // namespace accrue::detail
