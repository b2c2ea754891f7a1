#include "runtime/backends/sim/simulator.h"

#include <cstring>

#include "runtime/backends/sim/byte_runs.h"
#include "runtime/core/check.h"
#include "runtime/device/capture.h"
#include "runtime/device/dispatch.h"

namespace accrue::detail {

using namespace simulated;

namespace {

constexpr int kMostDevices = 64;

void check_faults(const char* op, sim::Faults faults) {
  ACCRUE_CHECK(faults.allocation >= 0 && faults.launch >= 0, op,
               ": faults count from 1, but were set at allocation ", faults.allocation,
               " and launch ", faults.launch, ".");
}

const sim::Options& checked(const sim::Options& options) {
  constexpr const char* kOp = "sim::Machine";
  ACCRUE_CHECK(options.devices >= 1 && options.devices <= kMostDevices, kOp, ": there can be 1 to ",
               kMostDevices, " devices, not ", options.devices, ".");
  ACCRUE_CHECK(options.memory >= 0, kOp, ": the memory size is negative: ", options.memory, ".");
  const auto& rows = options.peer_access;
  ACCRUE_CHECK(rows.empty() || std::ssize(rows) == options.devices, kOp, ": peer_access has ",
               rows.size(), " rows for ", options.devices, " devices.");
  for (const std::vector<bool>& row : rows) {
    ACCRUE_CHECK(row.size() == rows.size(), kOp, ": a row of peer_access has ", row.size(),
                 " entries for ", options.devices, " devices.");
  }
  check_faults(kOp, options.faults);
  return options;
}

bool strikes(std::int64_t& countdown) { return countdown > 0 && --countdown == 0; }

}  // namespace

Simulator::Call::Call(Simulator& simulator, std::string_view op)
    : lock_(simulator.mutex_), self_(simulator) {
  ACCRUE_CHECK(!self_.scheduler_.is_running(), op,
               ": a kernel given to sim::launch called the library on a simulated device. Let it "
               "work on pointers only.");
}

// In a replay, an outer call still holds the lock.
Simulator::Call::~Call() {
  if (!self_.is_replaying_) spent_ = self_.scheduler_.take_spent();
}

Simulator::Simulator(const sim::Options& options)
    : options_(checked(options)),
      memory_(options.devices, options.memory),
      checker_(memory_, options.locations),
      scheduler_(options.seed),
      host_{.index = scheduler_.add_lane()},
      counts_(options.devices),
      faults_(options.faults) {}

std::vector<sim::Race> Simulator::races() {
  const std::lock_guard lock(mutex_);
  return checker_.races();
}

sim::Counts Simulator::counts(int device) {
  const std::lock_guard lock(mutex_);
  return counts_[device];
}

std::uint64_t Simulator::operations() {
  const std::lock_guard lock(mutex_);
  return checker_.operations();
}

void Simulator::inject(sim::Faults faults) {
  check_faults("sim::Machine::inject", faults);
  const std::lock_guard lock(mutex_);
  faults_ = faults;
}

void Simulator::shut_down() noexcept {
  std::vector<Work> spent;
  const std::lock_guard lock(mutex_);
  scheduler_.abandon();
  spent = scheduler_.take_spent();
}

DeviceProperties Simulator::properties(int /*device*/) const {
  return {.name = "Simulated device", .capability = options_.capability, .memory = options_.memory};
}

bool Simulator::can_access_peer(int device, int peer) const {
  return options_.peer_access.empty() || options_.peer_access[device][peer];
}

// Memory.

void* Simulator::allocate(int device, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  void* data = memory_.allocate(device, bytes);
  if (data) checker_.shadow().forget(bytes_at(data, bytes));
  return data;
}

// The host learns nothing from this wait, as it may not on a GPU.
void Simulator::free(int device, void* data) noexcept {
  const std::lock_guard lock(mutex_);
  ++counts_[device].host_waits;
  scheduler_.run_all();
  checker_.shadow().forget(memory_.free(data));
}

bool Simulator::record_stream(void* data, Queue queue) {
  if (current_capture) {
    put_off([=, this] { record_stream(data, queue); });
    return true;
  }
  const std::lock_guard lock(mutex_);
  ++counts_of(queue.stream).keeps;
  std::vector<Stream>& streams = memory_.tenancy_at(data)->kept_on;
  if (std::find(streams.begin(), streams.end(), queue.stream) == streams.end()) {
    streams.push_back(queue.stream);
  }
  return true;
}

// Under reuse_at_once, only what the host has waited for counts. Every schedule then gives each
// tensor the same block, and so has the same races.
bool Simulator::cache_sees_done(const Timeline& mark) const {
  return options_.reuse_at_once ? host_.clock[mark.index] >= mark.clock[mark.index]
                                : scheduler_.reached(end_of(mark));
}

// Whether the event has passed depends on the schedule, so it must order nothing but this block.
bool Simulator::finished_with(void* event, void* data, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (!cache_sees_done(as_event(event))) return false;
  checker_.shadow().forget_before(bytes_at(data, bytes), as_event(event).clock);
  return true;
}

bool Simulator::is_idle(Queue queue) {
  const std::lock_guard lock(mutex_);
  return cache_sees_done(timeline(queue.stream));
}

void Simulator::wait_for_memory(Queue queue, void* event) {
  if (current_capture) return put_off_wait(queue, event, /*orders=*/false);
  const std::lock_guard lock(mutex_);
  ++counts_of(queue.stream).waits;
  push(timeline(queue.stream), nullptr, end_of(as_event(event)));
}

void Simulator::on_hand_over(Stream stream, void* data, std::size_t bytes) {
  if (current_capture) return put_off([=, this] { on_hand_over(stream, data, bytes); });
  const std::lock_guard lock(mutex_);
  checker_.shadow().forget_before(bytes_at(data, bytes), timeline(stream).clock);
}

void Simulator::on_assign(const char* op, void* data, std::size_t bytes, Stream home) {
  const std::lock_guard lock(mutex_);
  if (strikes(faults_.allocation)) {
    fail_for_memory({op, ": out of memory on ", home.device(),
                     ": the allocation was made to fail by sim::Faults."});
  }
  ++counts_of(home).allocations;
  current_capture ? put_off([=, this] { assign(data, bytes, home); }) : assign(data, bytes, home);
}

void Simulator::assign(void* data, std::size_t bytes, Stream home) {
  // A block that was split or joined starts as new memory does, unless work may yet read it.
  if (memory_.assign(bytes_at(data, bytes), home) && scheduler_.reached(end_of(timeline(home)))) {
    Memory::poison(data, bytes);
  }
}

void Simulator::on_release(void* data) noexcept {
  if (!options_.reuse_at_once) return;
  if (current_capture) return put_off([=, this] { on_release(data); });
  const std::lock_guard lock(mutex_);
  const Block& block = *memory_.find(data);
  Timeline& home = timeline(block.tenancy->home);
  if (block.tenancy->kept_on.empty()) {
    push(home, [data, bytes = block.bytes] { Memory::poison(data, bytes.end - bytes.begin); });
    return checker_.on_reuse(block, home.clock, &home);
  }
  VectorClock earliest = home.clock;
  earliest.join(host_.clock);
  for (const Stream stream : block.tenancy->kept_on) earliest.join(timeline(stream).clock);
  checker_.on_reuse(block, earliest, nullptr);
}

// The owner may now give the memory back to the system, where late work would crash the program.
void Simulator::release_foreign(int /*device*/, const void* data, std::size_t bytes,
                                std::function<void()> deleter) noexcept {
  if (const std::lock_guard lock(mutex_); !memory_.find(data)) {
    scheduler_.run_all();
    const Bytes range = bytes_at(data, bytes);
    if (deleter) checker_.shadow().forget(range);
    auto& labels = memory_.tenancy_at(data)->labels;
    labels.erase(labels.lower_bound(range.begin), labels.lower_bound(range.end));
  }
  if (deleter) deleter();
}

void Simulator::on_label(const void* data, std::size_t bytes, std::string_view label) {
  if (bytes == 0) return;
  if (current_capture) {
    return put_off([=, this, text = std::string(label)] { on_label(data, bytes, text); });
  }
  const std::lock_guard lock(mutex_);
  const Address first = address_of(data);
  memory_.tenancy_at(data)->labels[first] = {first + bytes, std::string(label)};
}

// Streams and events.

Timeline& Simulator::timeline(Stream stream) {
  auto& timelines = is_replaying_ ? graph_timelines_ : timelines_;
  const auto [entry, is_new] = timelines.try_emplace({stream.device().index(), stream.id()});
  if (is_new) entry->second = {stream, scheduler_.add_lane()};
  return entry->second;
}

void* Simulator::open_stream(Stream stream, void* external) {
  const std::lock_guard lock(mutex_);
  return external ? external : &timeline(stream);
}

void* Simulator::create_event(int /*device*/) {
  const std::lock_guard lock(mutex_);
  return &events_.emplace_back();
}

void Simulator::push(Timeline& line, Work work, Position after) {
  scheduler_.push(line.index, std::move(work), after);
  line.clock.join(host_.clock);
  line.clock.tick(line.index);
}

void Simulator::record(void* event, Queue queue) {
  if (current_capture) return put_off_record(event, queue);
  const std::lock_guard lock(mutex_);
  ++counts_of(queue.stream).events;
  as_event(event) = timeline(queue.stream);
}

void Simulator::wait(Queue queue, void* event) {
  if (current_capture) return put_off_wait(queue, event, /*orders=*/true);
  const Call call(*this, "Stream::wait_event");
  ++counts_of(queue.stream).waits;
  Timeline& line = timeline(queue.stream);
  push(line, nullptr, end_of(as_event(event)));
  line.clock.join(as_event(event).clock);
  scheduler_.advance();
}

bool Simulator::query(void* event) {
  const Call call(*this, "Event::query");
  const Timeline& mark = as_event(event);
  if (!scheduler_.reached(end_of(mark))) {
    scheduler_.step();  // So that a loop which polls comes to an end.
    return false;
  }
  host_.clock.join(mark.clock);
  return true;
}

void Simulator::block_on(const Timeline& line) {
  scheduler_.run_until(end_of(line));
  host_.clock.join(line.clock);
}

void Simulator::raise_failure() {
  if (const std::exception_ptr error = scheduler_.take_failure(host_.clock)) {
    std::rethrow_exception(error);
  }
}

void Simulator::synchronize(void* event) {
  const Call call(*this, "Event::synchronize");
  ++counts_of(as_event(event).stream).host_waits;
  block_on(as_event(event));
  raise_failure();
}

void Simulator::synchronize(Queue queue) {
  const Call call(*this, "Stream::synchronize");
  ++counts_of(queue.stream).host_waits;
  block_on(timeline(queue.stream));
  raise_failure();
}

void Simulator::synchronize(int device) {
  const Call call(*this, "synchronize");
  ++counts_[device].host_waits;
  for (const auto& [key, line] : timelines_) {
    if (key.first == device) block_on(line);
  }
  raise_failure();
}

// Work.

void Simulator::check_fault(std::string_view op, Queue queue) {
  ACCRUE_CHECK(!strikes(faults_.launch), op, ": the launch on ", queue.stream,
               " was made to fail by sim::Faults.");
}

Timeline& Simulator::admit(std::string_view op, Queue queue) {
  check_fault(op, queue);
  ++counts_of(queue.stream).launches;
  return timeline(queue.stream);
}

void Simulator::check_reach(std::string_view op, const kernel::Call& uses, Device device) {
  for (const std::span<const kernel::Operand> operands : {uses.writes, uses.reads}) {
    for (const kernel::Operand& operand : operands) {
      const Block* block = has_bytes(operand) ? memory_.find(operand.data) : nullptr;
      if (!block) continue;
      ACCRUE_CHECK(
          block->device == device.index() || can_access_peer(device.index(), block->device), op,
          ": a kernel on ", device, " was given memory of device ", block->device,
          ", which it cannot reach. Copy the data across first.");
      ACCRUE_CHECK(extent_of(operand).end <= block->bytes.end, op, ": an operand ends ",
                   extent_of(operand).end - block->bytes.end, " bytes past its allocation on ",
                   device, ".");
    }
  }
}

void Simulator::launch(const char* op, kernel::Op kernel, const kernel::Call& call, Queue queue) {
  auto run = [=, stored = StoredCall(call)]() mutable { run_on_cpu(op, kernel, stored.call()); };
  launch_host_code(op, call, std::move(run), queue);
}

void Simulator::launch_host_code(std::string_view op, const kernel::Call& uses,
                                 std::function<void()> code, Queue queue) {
  if (current_capture) return put_off_launch(op, uses, std::move(code), queue);
  const Call call(*this, op);
  check_reach(op, uses, queue.stream.device());
  Timeline& line = admit(op, queue);
  push(line, std::move(code));
  checker_.on_work(op, uses, line);
  scheduler_.advance();
}

void Simulator::transfer(const char* op, const Endpoint& target, const Endpoint& source,
                         std::size_t bytes, Queue queue) {
  const Call call(*this, op);
  for (const Endpoint* side : {&target, &source}) {
    if (!side->device.is_cpu()) check_reach(op, {.reads = {&side->memory, 1}}, side->device);
  }
  Timeline& line = admit(op, queue);
  void* to = target.memory.data;
  const auto* from = static_cast<const std::byte*>(source.memory.data);
  const bool from_host = source.device.is_cpu();
  const bool to_host = target.device.is_cpu();

  if (to_host || (!from_host && can_access_peer(source.device.index(), target.device.index()))) {
    push(line, [=] { std::memcpy(to, from, bytes); });
  } else {
    const auto staging = std::make_shared<std::vector<std::byte>>();
    const auto fetch = [=] { staging->assign(from, from + bytes); };
    from_host ? fetch() : push(line, fetch);
    push(line, [=] { std::memcpy(to, staging->data(), bytes); });
    counts_of(queue.stream).staged_copies += from_host ? 0 : 1;
  }
  const kernel::Call uses{.writes = {&target.memory, to_host ? 0U : 1U},
                          .reads = {&source.memory, from_host ? 0U : 1U}};
  checker_.on_work(op, uses, line, to_host);
  scheduler_.advance();
}

void Simulator::on_host_access(std::string_view op, const kernel::Call& uses) {
  const Call call(*this, op);
  checker_.on_host_work(op, uses, host_);
}

std::uint32_t Simulator::call_site() {
  const std::lock_guard lock(mutex_);
  return checker_.here();
}

}  // namespace accrue::detail
