#include "tests/standin/model/settings.h"

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdlib>
#include <sstream>

#include "tests/standin/stop.h"

namespace standin {
namespace {

std::string text(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

double parse(const char* name, const std::string& value) {
  char* end = nullptr;
  const double parsed = std::strtod(value.c_str(), &end);
  if (value.empty() || *end != '\0' || !(parsed >= 0)) stop(name, " has the bad value ", value);
  return parsed;
}

double number(const char* name, double otherwise) {
  const std::string value = text(name);
  return value.empty() ? otherwise : parse(name, value);
}

std::vector<int> tenths(const char* name) {
  std::vector<int> values;
  std::istringstream list(text(name));
  for (std::string item; std::getline(list, item, ',');) {
    values.push_back(static_cast<int>(std::lround(10 * parse(name, item))));
  }
  return values;
}

}  // namespace

Settings Settings::from_environment() {
  return {.devices = static_cast<int>(number("STANDIN_DEVICES", 4)),
          .peer_access = number("STANDIN_PEER_ACCESS", 1) != 0,
          .memory = static_cast<std::size_t>(number("STANDIN_MEMORY", 8LL << 30)),
          .capabilities = tenths("STANDIN_CAPABILITY"),
          .coverage_folder = text("STANDIN_COVERAGE"),
          .driver = static_cast<int>(number("STANDIN_DRIVER", CUDART_VERSION)),
          .reuses_handles = number("STANDIN_REUSE_HANDLES", 1) != 0,
          .has_wrong_mma = number("STANDIN_WRONG_MMA", 0) != 0,
          .nccl_notices_loss = number("STANDIN_NCCL_NOTICES", 0) != 0,
          .decode_all = number("STANDIN_DECODE_ALL", 0) != 0};
}

}  // namespace standin
