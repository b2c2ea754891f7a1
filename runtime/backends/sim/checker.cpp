#include "runtime/backends/sim/checker.h"

#include "runtime/backends/sim/byte_runs.h"
#include "runtime/backends/sim/report.h"
#include "runtime/device/activity.h"

namespace accrue::detail::simulated {
namespace {

using Kind = sim::Race::Kind;

Kind kind_of(const Access& first, const Access& second) {
  if (first.tenancy != second.tenancy) return Kind::EarlyReuse;
  if (second.operation->for_host) return Kind::HostAccess;
  if (!first.writes) return Kind::WriteAfterRead;
  return second.writes ? Kind::WriteAfterWrite : Kind::ReadAfterWrite;
}

}  // namespace

std::shared_ptr<const Operation> Checker::begin(std::string_view name, Stream stream,
                                                bool for_host) {
  ++serial_;
  Operation operation{std::string(name), stream, for_host, here()};
  if (const Activity* activity = current_activity) {
    if (const std::string node = activity->name(); node != name) {
      operation.name.append(" in ").append(node);
    }
    operation.forward_place = activity->site;
  }
  return std::make_shared<const Operation>(std::move(operation));
}

void Checker::on_work(std::string_view name, const kernel::Call& uses, const Timeline& line,
                      bool for_host) {
  check(begin(name, line.stream, for_host), uses, line, true);
}

void Checker::on_host_work(std::string_view name, const kernel::Call& uses, const Timeline& host) {
  check(begin(name, host.stream, true), uses, host, false);
}

void Checker::on_reuse(const Block& block, const VectorClock& clock, const Timeline* queued_on) {
  auto access = std::make_shared<Access>();
  access->writes = true;
  access->dtype = kUInt8;
  access->sizes = {static_cast<std::int64_t>(block.bytes.end - block.bytes.begin)};
  access->operation = begin("reuse of the freed memory", block.tenancy->home, false);
  access->tenancy = std::make_shared<Tenancy>(Tenancy{.home = block.tenancy->home});
  shadow_.check(block.bytes, true, clock, [&](const TouchPtr& earlier) { found(earlier, access); });
  if (!queued_on) return;
  access->timeline = queued_on->index;
  access->time = clock[queued_on->index];
  shadow_.note(block.bytes, access);
}

void Checker::check(const std::shared_ptr<const Operation>& operation, const kernel::Call& uses,
                    const Timeline& line, bool remember) {
  // Writes go first, so that an operation in place is reported as one.
  for (const bool writes : {true, false}) {
    for (const kernel::Operand& operand : writes ? uses.writes : uses.reads) {
      if (!has_bytes(operand)) continue;
      const auto access = std::make_shared<Access>();
      static_cast<Touch&>(*access) = {line.index, line.clock[line.index], writes};
      access->operation = operation;
      access->tenancy = memory_.tenancy_at(operand.data);
      access->first_byte = address_of(operand.data);
      access->dtype = operand.dtype;
      access->sizes.append(operand.sizes, operand.sizes + operand.rank);

      const TouchPtr touch = access;
      for_each_run(operand, [&](Bytes run) {
        shadow_.check(run, writes, line.clock,
                      [&](const TouchPtr& earlier) { found(earlier, access); });
        if (remember) shadow_.note(run, touch);
      });
    }
  }
}

void Checker::found(const TouchPtr& earlier, const std::shared_ptr<const Access>& second) {
  const auto first = std::static_pointer_cast<const Access>(earlier);
  const auto side = [](const Operation& each) {
    return Side(each.name, each.place, each.forward_place, each.stream.device().index(),
                each.stream.id());
  };
  const Kind kind = kind_of(*first, *second);
  const auto [entry, is_new] =
      known_.try_emplace({side(*first->operation), side(*second->operation)}, findings_.size());
  Finding& finding =
      is_new ? findings_.emplace_back(Finding{kind, first, second}) : findings_[entry->second];
  if (std::exchange(finding.last_seen, serial_) != serial_) ++finding.count;
}

std::vector<sim::Race> Checker::races() const {
  std::vector<sim::Race> races;
  races.reserve(findings_.size());
  for (const Finding& finding : findings_) races.push_back(report(finding, places_));
  return races;
}

}  // namespace accrue::detail::simulated
