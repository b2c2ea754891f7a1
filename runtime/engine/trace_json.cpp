// A Trace in the Trace Event Format, which Perfetto and chrome://tracing read.
#include <algorithm>
#include <ostream>

#include "runtime/core/text.h"
#include "runtime/device/trace_log.h"

namespace accrue {

using namespace detail;

namespace {

/// Numbers go through std::to_string, which no locale gives separators.
class EventWriter {
 public:
  explicit EventWriter(std::int64_t origin) : origin_(origin) {}

  void slice(const char* category, std::string_view name, Stream stream, std::int64_t start,
             std::int64_t end, std::string_view arguments = {}) {
    const std::string duration = microseconds(std::max<std::int64_t>(end - start, 1));
    event("X", category, name, stream, start,
          concat({R"("dur":)", duration, R"(,"args":{)", arguments, "}"}));
  }

  /// An arrow joins slices, so each end gets the shortest possible one.
  void arrow(const TraceLog::Wait& wait) {
    const std::string id = concat({R"("id":)", std::to_string(++arrows_)});
    const std::string what = concat({R"("for":)", json_string(describe(wait.purpose))});
    slice("record", "record", wait.other, wait.recorded, wait.recorded);
    event("s", "wait", "wait", wait.other, wait.recorded, id);
    slice("wait", "wait", wait.waiter, wait.time, wait.time, what);
    event("f", "wait", "wait", wait.waiter, wait.time, id + R"(,"bp":"e")");
  }

  const std::string& events() const { return events_; }

 private:
  static std::string microseconds(std::int64_t nanoseconds) {
    return concat({std::to_string(nanoseconds / 1000), ".",
                   std::to_string(1000 + nanoseconds % 1000).substr(1)});
  }

  std::string lane_of(Stream stream) {
    const auto known = std::find(lanes_.begin(), lanes_.end(), stream);
    std::string lane = concat({R"("pid":1,"tid":)", std::to_string(known - lanes_.begin() + 1)});
    if (known == lanes_.end()) {
      lanes_.push_back(stream);
      append({R"({"ph":"M","name":"thread_name",)", lane, R"(,"args":{"name":)",
              json_string(concat({stream})), "}}"});
    }
    return lane;
  }

  void event(const char* phase, const char* category, std::string_view name, Stream stream,
             std::int64_t time, std::string_view rest) {
    append({R"({"ph":")", phase, R"(","cat":")", category, R"(","name":)", json_string(name), ",",
            lane_of(stream), R"(,"ts":)", microseconds(std::max(time, origin_) - origin_), ",",
            rest, "}"});
  }

  void append(std::initializer_list<Piece> pieces) {
    events_.append(events_.empty() ? "\n" : ",\n").append(concat(pieces));
  }

  const std::int64_t origin_;
  std::vector<Stream> lanes_;
  std::int64_t arrows_ = 0;
  std::string events_;
};

}  // namespace

void autograd::Trace::write_json(std::ostream& out) const {
  EventWriter writer(log_->started);
  log_->inspect([&] {
    for (const auto& node : log_->nodes) {
      writer.slice("node", node.name, node.stream, node.start, node.end);
    }
    for (const auto& sum : log_->sums) {
      writer.slice(
          "accumulation", sum.what.target, sum.what.stream, sum.time, sum.time,
          concat({R"("action":")", sum.what.action, R"(","why":)", json_string(sum.what.reason)}));
    }
    for (const auto& wait : log_->waits) writer.arrow(wait);
  });
  out << R"({"displayTimeUnit":"ns","traceEvents":[)" << writer.events() << "\n]}\n";
}

}  // namespace accrue
