#include "runtime/io/header.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>

#include "runtime/core/check.h"
#include "runtime/core/text.h"

namespace accrue::detail {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadata = "__metadata__";
constexpr std::size_t kLongestList = 64;
constexpr int kDeepest = 16;

/// Builds no JSON tree, so it stops at the first fault, and sees keys that are repeated.
class HeaderReader final : public Json::json_sax_t {
 public:
  HeaderReader(const std::string& op, Header& header) : op_(op), header_(header) {}

  bool null() override { return place() == Place::Metadata || skip("null"); }
  bool boolean(bool) override { return skip("a boolean"); }
  bool binary(Json::binary_t&) override { return skip("binary data"); }
  bool number_integer(std::int64_t value) override { return skip(std::to_string(value)); }
  bool number_float(double, const std::string& text) override { return skip(excerpt(text)); }

  bool number_unsigned(std::uint64_t value) override {
    if (place() != Place::Number || value > std::numeric_limits<std::int64_t>::max()) {
      return skip(std::to_string(value));
    }
    ACCRUE_CHECK(list()->size() < kLongestList, op_, ": ", subject(), " has more than ",
                 kLongestList, " numbers.");
    list()->push_back(static_cast<std::int64_t>(value));
    return true;
  }

  bool string(std::string& text) override {
    if (place() == Place::Dtype) {
      check_once(!dtype_);
      dtype_ = std::move(text);
    } else if (place() == Place::Note) {
      check_once(header_.metadata.emplace(field_, std::move(text)).second);
    } else {
      skip(excerpt(text));
    }
    return true;
  }

  bool key(std::string& text) override {
    if (depth_ == 1) name_ = std::move(text);
    if (depth_ == 2) field_.swap(text);
    return true;
  }

  bool start_object(std::size_t) override {
    if (depth_ > 1) skip("an object");
    return descend();
  }

  bool end_object() override {
    --depth_;
    if (place() == Place::Tensor) finish_tensor();
    return true;
  }

  bool start_array(std::size_t) override {
    if (place() == Place::List) {
      check_once(!list());
      list().emplace();
    } else {
      skip("a list");
    }
    return descend();
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& token,
                   const Json::exception&) override {
    fail({op_, ": the header is not JSON at its byte ", position, ", near ", excerpt(token), "."});
  }

 private:
  /// What the next value must be.
  enum class Place { Root, Metadata, Note, Tensor, Dtype, List, Number, Unknown };

  Place place() const {
    if (depth_ == 0) return Place::Root;
    if (name_ == kMetadata) return depth_ == 1 ? Place::Metadata : Place::Note;
    if (depth_ == 1) return Place::Tensor;
    if (field_ == "dtype") return Place::Dtype;
    if (field_ != "shape" && field_ != "data_offsets") return Place::Unknown;
    return depth_ == 2 ? Place::List : Place::Number;
  }

  std::optional<std::vector<std::int64_t>>& list() { return field_ == "shape" ? sizes_ : offsets_; }

  std::string subject() const {
    if (depth_ == 0) return "the header";
    const std::string owner = name_ == kMetadata ? "the metadata" : "tensor " + excerpt(name_);
    return depth_ == 1 ? owner : excerpt(field_) + " of " + owner;
  }

  /// Only fields that we do not know may hold anything, as in the format's own reader.
  bool skip(const std::string& found) const {
    const char* wanted = "an object";
    if (place() == Place::Note || place() == Place::Dtype) wanted = "a string";
    if (place() == Place::List) wanted = "a list";
    if (place() == Place::Number) wanted = "a whole number from 0 to 2^63 - 1";
    ACCRUE_CHECK(place() == Place::Unknown, op_, ": ", subject(), " has ", found, " in place of ",
                 wanted, ".");
    return true;
  }

  void check_once(bool first) const {
    ACCRUE_CHECK(first, op_, ": ", subject(), " is listed twice.");
  }

  bool descend() {
    ACCRUE_CHECK(++depth_ <= kDeepest, op_, ": ", subject(), " is nested more than ", kDeepest,
                 " deep.");
    return true;
  }

  void finish_tensor() {
    ACCRUE_CHECK(dtype_, op_, ": ", subject(), " has no dtype.");
    ACCRUE_CHECK(sizes_, op_, ": ", subject(), " has no shape.");
    ACCRUE_CHECK(offsets_ && offsets_->size() == 2, op_, ": ", subject(),
                 " has no pair of data_offsets.");
    HeaderEntry entry{std::move(*dtype_), std::move(*sizes_), offsets_->front(), offsets_->back()};
    check_once(header_.tensors.emplace(name_, std::move(entry)).second);
    dtype_.reset();
    sizes_.reset();
    offsets_.reset();
  }

  const std::string& op_;
  Header& header_;
  int depth_ = 0;
  std::string name_;
  std::string field_;
  std::optional<std::string> dtype_;
  std::optional<std::vector<std::int64_t>> sizes_;
  std::optional<std::vector<std::int64_t>> offsets_;
};

std::string json_text(const std::string& op, const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    fail({op, ": the text ", excerpt(text), " is not UTF-8."});
  }
}

}  // namespace

Header parse_header(const std::string& op, std::string_view text) {
  Header header;
  HeaderReader reader(op, header);
  Json::sax_parse(text.data(), text.data() + text.size(), &reader);
  return header;
}

std::string format_header(const std::string& op, const Header& header) {
  const auto append = [](std::string& list, const std::string& item) {
    if (!list.empty()) list += ',';
    list += item;
  };
  std::string notes;
  for (const auto& [key, value] : header.metadata) {
    append(notes, json_text(op, key) + ':' + json_text(op, value));
  }
  std::string members = notes.empty() ? "" : json_string(kMetadata) + ":{" + notes + '}';
  for (const auto& [name, entry] : header.tensors) {
    ACCRUE_CHECK(name != kMetadata, op, ": the format reserves the name ", kMetadata, ".");
    std::string sizes;
    for (const std::int64_t size : entry.sizes) append(sizes, std::to_string(size));
    append(members, concat({json_text(op, name), R"(:{"dtype":")", entry.dtype, R"(","shape":[)",
                            sizes, R"(],"data_offsets":[)", std::to_string(entry.begin), ",",
                            std::to_string(entry.end), "]}"}));
  }
  return '{' + members + '}';
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return json_string(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

}  // namespace accrue::detail
