#include "cli/support/json.h"
#include "compat/tool/report.h"

namespace cli {
namespace {

const char* name_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::kPassed: return "passed";
    case Outcome::kCompiled: return "compiled";
    case Outcome::kSkipped: return "skipped";
    case Outcome::kFailed: break;
  }
  return "failed";
}

}  // namespace

std::string as_json(const Probe& found) {
  Json json{{"path", found.installation.root.string()}};
  found.for_each([&](const char* key, const char* /*label*/, const auto& finding) {
    json[key] = {{"value", or_null(finding.value)}, {"how", finding.how}};
  });
  json["warnings"] = found.warnings;
  return pretty(json);
}

std::string as_json(const std::vector<Row>& rows) {
  Json list = Json::array();
  for (const Row& row : rows) {
    Json json{{"request", row.request},
              {"source", row.source},
              {"path", row.torch.installation.root.string()}};
    row.torch.for_each([&](const char* key, const char* /*label*/, const auto& finding) {
      json[key] = or_null(finding.value);
    });
    json["warnings"] = row.torch.warnings;
    json["outcome"] = name_of(row.outcome);
    json["step"] = row.step;
    json["raced"] = row.raced;
    json["message"] = row.message;
    json["log"] = row.log;
    json["seconds"] = row.seconds;
    list.push_back(json);
  }
  return pretty(list);
}

}  // namespace cli
