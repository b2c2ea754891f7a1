#include "runtime/backends/sim/report.h"

#include <accrue/detail/intern.h>

#include <ostream>

#include "runtime/core/check.h"

namespace accrue {

using Kind = sim::Race::Kind;

namespace detail::simulated {
namespace {

std::string describe_tensor(const Finding& finding) {
  const auto label_of = [](const Access& each) { return each.tenancy->label_at(each.first_byte); };
  const bool use_first = finding.kind == Kind::EarlyReuse ||
                         (label_of(*finding.second).empty() && !label_of(*finding.first).empty());
  const Access& access = use_first ? *finding.first : *finding.second;
  if (!label_of(access).empty()) return std::string(label_of(access));
  return concat({access.dtype, " ", IntArrayRef(access.sizes)});
}

std::string suggest_fix(const Finding& finding) {
  const Stream first = finding.first->operation->stream;
  const Operation& second = *finding.second->operation;
  if (second.stream.device().is_cpu()) {
    return concat({"call a.synchronize() before ", second.name, ", where a is ", first, "."});
  }
  const bool reused = finding.kind == Kind::EarlyReuse;
  if (reused && first != finding.first->tenancy->home) {
    return concat(
        {"call tensor.record_stream(a) before the tensor is freed, where a is ", first, "."});
  }
  return concat({"call b.wait_stream(a) before ", second.name, ", where b is ", second.stream,
                 " and a is ", first, reused ? ", for which the new tensor was allocated." : "."});
}

}  // namespace

sim::Race report(const Finding& finding, const Places& places) {
  const auto side = [&](const Access& access) -> sim::Race::Access {
    const Operation& operation = *access.operation;
    return {.op = intern(operation.name),
            .stream = operation.stream,
            .writes = access.writes,
            .location = intern(places.describe(operation.place, "at ") +
                               places.describe(operation.forward_place, "forward at "))};
  };
  return {{},
          finding.kind,
          side(*finding.first),
          side(*finding.second),
          intern(describe_tensor(finding)),
          intern(suggest_fix(finding)),
          finding.count};
}

}  // namespace detail::simulated

namespace sim {
namespace {

const char* headline(Kind kind) {
  switch (kind) {
    case Kind::ReadAfterWrite: return "read after write";
    case Kind::WriteAfterRead: return "write after read";
    case Kind::WriteAfterWrite: return "write after write";
    case Kind::EarlyReuse: return "memory reused too early";
    default: return "host access without a sync";
  }
}

void print_access(std::ostream& out, const char* order, const Race::Access& access) {
  out << "\n  " << order << access.op << (access.writes ? " writes on " : " reads on ")
      << access.stream;
  for (std::string_view rest = access.location; !rest.empty();) {
    const std::size_t length = std::min(rest.find('\n'), rest.size() - 1);
    out << "\n      " << rest.substr(0, length);
    rest.remove_prefix(length + 1);
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Race& race) {
  out << "race on " << race.tensor << ": " << headline(race.kind);
  if (race.count > 1) out << ", " << race.count << " times";
  print_access(out, "first: ", race.first);
  print_access(out, "then:  ", race.second);
  return out << "\n  fix:   " << race.fix;
}

}  // namespace sim
}  // namespace accrue
