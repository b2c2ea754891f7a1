// The type of AutogradContext::saved_data.
#pragma once

#include <accrue/tensor.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace accrue::detail {

/// Nothing, a number, a string, a tensor or a list. Reading it as another kind is an error.
class SavedValue {
 public:
  SavedValue() = default;
  template <class T, std::enable_if_t<std::is_convertible_v<T, Scalar>, int> = 0>
  SavedValue(T value) : numbers_{Scalar(value)} {
    kind_ = numbers_[0].isBoolean() ? Bool : numbers_[0].isFloatingPoint() ? Double : Int;
  }
  SavedValue(ScalarType type) : SavedValue(static_cast<int>(type)) {}
  SavedValue(std::string_view text) : kind_(String), text_(text.begin(), text.end()) {}
  SavedValue(const char* text) : SavedValue(std::string_view(text)) {}
  SavedValue(const std::string& text) : SavedValue(std::string_view(text)) {}
  SavedValue(const Tensor& tensor) : kind_(OneTensor), tensors_{tensor} {}
  SavedValue(std::vector<Tensor> list) : kind_(Tensors), tensors_(std::move(list)) {}
  SavedValue(IntArrayRef list) : kind_(Ints), numbers_(list.begin(), list.end()) {}
  SavedValue(const std::vector<std::int64_t>& list) : SavedValue(IntArrayRef(list)) {}
  SavedValue(const std::vector<double>& list)
      : kind_(Doubles), numbers_(list.begin(), list.end()) {}

  bool isNone() const { return kind_ == None; }
  bool isBool() const { return kind_ == Bool; }
  bool isInt() const { return kind_ == Int; }
  bool isDouble() const { return kind_ == Double; }
  bool isString() const { return kind_ == String; }
  bool isTensor() const { return kind_ == OneTensor; }
  bool isTensorList() const { return kind_ == Tensors; }
  bool isIntList() const { return kind_ == Ints; }
  bool isDoubleList() const { return kind_ == Doubles; }

  bool toBool() const { return as(Bool).numbers_[0].toBool(); }
  std::int64_t toInt() const { return as(Int).numbers_[0].toLong(); }
  double toDouble() const { return as(Double).numbers_[0].toDouble(); }
  Scalar toScalar() const { return as(isBool() || isInt() ? kind_ : Double).numbers_[0]; }
  ScalarType toScalarType() const;
  std::string_view toStringView() const { return {as(String).text_.data(), text_.size()}; }
  std::string toStringRef() const { return std::string(toStringView()); }
  const Tensor& toTensor() const { return as(OneTensor).tensors_[0]; }
  std::vector<Tensor> toTensorVector() const { return as(Tensors).tensors_; }
  std::vector<std::int64_t> toIntVector() const;
  std::vector<double> toDoubleVector() const;

 private:
  friend class SavedData;

  enum Kind { None, Bool, Int, Double, String, OneTensor, Tensors, Ints, Doubles };

  const SavedValue& as(Kind kind) const;

  Kind kind_ = None;
  std::vector<Scalar> numbers_;
  std::vector<char> text_;
  std::vector<Tensor> tensors_;
};

/// Values by name. References to them stay valid as others are added.
class SavedData {
 public:
  SavedValue& operator[](std::string_view key);
  const SavedValue& at(std::string_view key) const;
  std::size_t count(std::string_view key) const { return entries_.count(key); }
  bool contains(std::string_view key) const { return entries_.contains(key); }
  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  void clear() { entries_.clear(); }
  /// Of all entries.
  std::vector<Tensor> tensors() const;

 private:
  /// Not a std::string, whose layout depends on how the program is compiled.
  struct Key {
    operator std::string_view() const { return {text.data(), text.size()}; }
    std::vector<char> text;
  };
  struct Less {
    using is_transparent = void;
    bool operator()(std::string_view a, std::string_view b) const { return a < b; }
  };

  std::map<Key, SavedValue, Less> entries_;
};

}  // namespace accrue::detail
