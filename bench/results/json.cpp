// Both directions are in one file, because the JSON library is slow to compile.
#include <set>

#include "bench/results/figures.h"
#include "bench/results/files.h"
#include "bench/results/format.h"
#include "bench/results/validate.h"
#include "cli/support/json.h"

namespace cli::bench {
namespace {

constexpr const char* kFormat = "accrue-bench";
constexpr int kFormatVersion = 1;

// Writing.

Json encode(const Facts& facts) {
  Json json = Json::object();
  for (const auto& [key, value] : facts) json[as_utf8(key)] = as_utf8(value);
  return json;
}

Json encode(const std::optional<Figures>& figures) {
  if (!figures) return nullptr;
  Json json;
  json["median"] = figures->median.value;
  json["interval"] = {figures->median.low, figures->median.high};
  json["stable"] = figures->stable;
  json["spread"] = figures->spread;
  json["bytes_per_second"] = or_null(figures->bytes_per_second);
  json["share"] = or_null(figures->share);
  const std::optional<Estimate>& ratio = figures->ratio;
  json["ratio"] = ratio ? Json(ratio->value) : Json();
  json["ratio_interval"] = ratio ? Json{ratio->low, ratio->high} : Json();
  return json;
}

Json encode(const Case& work, const Row& row, const std::string& baseline) {
  Json json;
  json["by"] = as_utf8(row.by);
  json["role"] = name_of(row.role);
  json["status"] = name_of(row.status);
  json["note"] = as_utf8(row.note);
  json["bytes"] = row.bytes;
  json["error"] = or_null(row.error);
  json["repeats"] = or_null(row.repeats);
  json["figures"] = encode(figures_of(work, row, baseline));
  json["samples"] = row.samples;
  return json;
}

Json encode(const Target& target) {
  return {{"text", as_utf8(target.text)},
          {"found", as_utf8(target.found)},
          {"met", target.met},
          {"judged", target.judged}};
}

/// Sets every key before it fills the arrays: an ordered object copies its values when it grows.
Json encode(const Case& work, const std::string& baseline) {
  Json json{{"name", as_utf8(work.name)}, {"suite", as_utf8(work.suite)},
            {"axes", encode(work.axes)},  {"elements", or_null(elements_of(work))},
            {"unit", name_of(work.unit)}, {"left_out", work.left_out},
            {"targets", Json::array()},   {"rows", Json::array()}};
  for (const Target& target : work.targets) json["targets"].push_back(encode(target));
  for (const Row& row : work.rows) json["rows"].push_back(encode(work, row, baseline));
  return json;
}

Json encode(const Results& results) {
  Json json{{"format", kFormat},
            {"format_version", kFormatVersion},
            {"version", as_utf8(results.version)},
            {"commit", as_utf8(results.commit)},
            {"date", as_utf8(results.date)},
            {"flags", Json::array()},
            {"hardware", encode(results.hardware)},
            {"build", encode(results.build)},
            {"peers", encode(results.peers)},
            {"missing", encode(results.missing)},
            {"complete", results.complete},
            {"baseline", as_utf8(results.baseline)},
            {"cases", Json::array()}};
  for (const std::string& flag : results.flags) json["flags"].push_back(as_utf8(flag));
  for (const Case& work : results.cases) json["cases"].push_back(encode(work, results.baseline));
  return json;
}

// Reading.

/// Refuses a repeated key, which the library would overwrite.
Json parse(std::string_view text) {
  constexpr int kMaxDepth = 32;
  constexpr std::size_t kMaxMessage = 200;    // The library quotes all of a bad string.
  std::set<std::string> keys[kMaxDepth + 1];  // Of the open objects, by the depth of their values.
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth >= kMaxDepth) throw InvalidResults("it is nested too deeply");
    if (event == Json::parse_event_t::object_start) keys[depth + 1].clear();
    if (event == Json::parse_event_t::key && !keys[depth].insert(parsed.get<std::string>()).second)
      throw InvalidResults("the key " + parsed.dump() + " appears twice in one object");
    return true;
  };
  try {
    return Json::parse(text, check);
  } catch (const Json::exception& error) {
    const std::string message = error.what();
    throw InvalidResults("it cannot be parsed as JSON in UTF-8: " +
                         message.substr(message.find("] ") + 2, kMaxMessage));
  }
}

/// A value that knows its place, for messages.
class Field {
 public:
  Field(const Json& value, std::string place) : value_(&value), place_(std::move(place)) {}

  Field operator[](const std::string& key) const {
    expect(value_->is_object(), "an object");
    if (!value_->contains(key)) throw InvalidResults(place_ + "." + key + " is missing");
    return {value_->at(key), place_ + "." + key};
  }

  /// For the keys that the first release did not write.
  bool has(const char* key) const { return value_->contains(key); }

  bool is_null() const { return value_->is_null(); }

  std::string text() const {
    expect(value_->is_string(), "a string");
    return value_->get<std::string>();
  }

  double number() const {
    expect(value_->is_number(), "a number");
    return value_->get<double>();
  }

  bool boolean() const {
    expect(value_->is_boolean(), "true or false");
    return value_->get<bool>();
  }

  template <typename Enum, std::size_t kCount>
  Enum one_of(const std::array<const char*, kCount>& names) const {
    const auto found = std::find(names.begin(), names.end(), text());
    expect(found != names.end(), "one of " + join({names.begin(), names.end()}, ", "));
    return static_cast<Enum>(found - names.begin());
  }

  std::vector<Field> items() const {
    expect(value_->is_array(), "an array");
    std::vector<Field> fields;
    for (const Json& item : *value_) {
      fields.emplace_back(item, place_ + "[" + std::to_string(fields.size()) + "]");
    }
    return fields;
  }

  Facts facts() const {
    expect(value_->is_object(), "an object");
    Facts found;
    for (const auto& item : value_->items()) found[item.key()] = (*this)[item.key()].text();
    return found;
  }

  void expect(bool holds, std::string_view wanted) const {
    if (holds) return;
    const std::string found =
        value_->is_structured() ? std::string("an ") + value_->type_name() : value_->dump();
    throw InvalidResults(place_ + " is " + found + ", not " + std::string(wanted));
  }

 private:
  const Json* value_;
  std::string place_;
};

Row decode_row(const Field& field) {
  Row row{.by = field["by"].text(),
          .role = field["role"].one_of<Role>(kRoleNames),
          .status = field["status"].one_of<Status>(kStatusNames),
          .note = field["note"].text(),
          .bytes = field["bytes"].number()};
  for (const Field& sample : field["samples"].items()) row.samples.push_back(sample.number());
  if (!field["error"].is_null()) row.error = field["error"].number();
  if (!field["repeats"].is_null()) row.repeats = field["repeats"].boolean();
  return row;
}

Case decode_case(const Field& field) {
  Case work{.name = field["name"].text(),
            .suite = field["suite"].text(),
            .axes = field["axes"].facts(),
            .unit = field["unit"].one_of<Unit>(kUnitNames)};
  if (field.has("left_out")) {
    work.left_out = field["left_out"].number();
    field["left_out"].expect(work.left_out >= 0 && work.left_out <= 1, "a share from 0 to 1");
  }
  for (const Field& row : field["rows"].items()) work.rows.push_back(decode_row(row));
  for (const Field& target : field["targets"].items()) {
    work.targets.push_back({target["text"].text(), target["found"].text(), target["met"].boolean(),
                            !target.has("judged") || target["judged"].boolean()});
  }
  return work;
}

void check_format(const Json& json) {
  if (!json.contains("format") || json.at("format") != kFormat) {
    throw InvalidResults(std::string("it is not from `accrue bench`: .format is not ") +
                         in_quotes(kFormat));
  }
  const Field field = Field(json, "")["format_version"];
  const double version = field.number();
  field.expect(version >= 1 && version == std::floor(version), "a whole number from 1");
  if (version > kFormatVersion) {
    throw InvalidResults(".format_version is " + format_fixed(version, 0) +
                         ", and this accrue reads up to " + std::to_string(kFormatVersion) +
                         "; use a newer accrue");
  }
}

Results decode(const Json& json) {
  check_format(json);
  const Field field(json, "");
  Results results{.version = field["version"].text(),
                  .commit = field["commit"].text(),
                  .date = field["date"].text(),
                  .hardware = field["hardware"].facts(),
                  .build = field["build"].facts(),
                  .peers = field["peers"].facts(),
                  .missing = field["missing"].facts(),
                  .complete = field["complete"].boolean()};
  if (field.has("baseline")) results.baseline = field["baseline"].text();
  for (const Field& flag : field["flags"].items()) results.flags.push_back(flag.text());
  for (const Field& work : field["cases"].items()) results.cases.push_back(decode_case(work));
  validate(results);
  return results;
}

[[noreturn]] void fail(const std::string& verb, const fs::path& path, const std::string& cause) {
  throw std::runtime_error("cannot " + verb + " " + in_quotes(path) + ": " +
                           printable(as_utf8(cause)));
}

}  // namespace

std::string json_text(const Results& results) {
  validate(results);
  return encode(results).dump(1) + '\n';
}

void write_json(const fs::path& path, const Results& results) {
  try {
    replace_file(path, json_text(results));
  } catch (const InvalidResults& error) {
    fail("write", path, error.what());
  }
}

Results read_json(const fs::path& path) {
  if (std::error_code unknown; fs::is_directory(path, unknown))
    fail("read", path, "it is a folder");
  try {
    return decode(parse(read_file(path)));
  } catch (const InvalidResults& error) {
    fail("read", path, error.what());
  }
}

}  // namespace cli::bench
