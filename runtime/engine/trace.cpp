// The public Trace, and its table.
#include <algorithm>
#include <array>
#include <ostream>

#include "runtime/device/trace_log.h"

namespace accrue::autograd {

using detail::concat;

Trace::Trace() : log_(std::make_unique<detail::TraceLog>()) { log_->start(); }

Trace::~Trace() { stop(); }

void Trace::stop() { log_->stop(); }

std::vector<Accumulation> Trace::accumulations() const {
  std::vector<Accumulation> all;
  log_->inspect([&] {
    for (const auto& sum : log_->sums) all.push_back(sum.what);
  });
  return all;
}

std::ostream& operator<<(std::ostream& out, Accumulation::Action action) {
  constexpr const char* kNames[] = {"adopted", "copied", "added in place", "added to a copy",
                                    "fused"};
  return out << kNames[static_cast<int>(action)];
}

std::ostream& operator<<(std::ostream& out, const Trace& trace) {
  using Row = std::array<std::string, 5>;
  std::vector<Row> rows = {{"target", "action", "stream", "waited for", "why"}};
  for (const Accumulation& each : trace.accumulations()) {
    std::string waits;
    for (const Stream stream : each.waits) waits += concat({waits.empty() ? "" : ", ", stream});
    std::string target(each.target);
    std::replace_if(
        target.begin(), target.end(), [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
    rows.push_back({std::move(target), concat({each.action}), concat({each.stream}),
                    waits.empty() ? "-" : waits, std::string(each.reason)});
  }
  std::array<std::size_t, 4> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      out << row[i] << std::string(widths[i] + 2 - row[i].size(), ' ');
    }
    out << row.back() << '\n';
  }
  return out;
}

}  // namespace accrue::autograd
