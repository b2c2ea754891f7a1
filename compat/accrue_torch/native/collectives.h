// Collectives on the devices. Gloo moves the data, and the checker is told what NCCL would do:
//
// - A synchronous collective is a kernel on the current stream.
// - An asynchronous one, or a send or receive, runs on a stream of the group's own, which first
//   waits for the current one. Work.wait() makes the stream that is then current wait for it.
// - Its tensors are held until that wait, so they need no record_stream.
#pragma once

#include <ATen/ThreadLocalState.h>
#include <accrue/compat/detail/fake_registry.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include <future>
#include <set>

namespace accrue_torch {

namespace fake = accrue::compat::detail;

/// The groups' streams have ids from here on.
inline constexpr c10::StreamId kFirstGroupStream = 1 << 20;

class Work final : public c10d::Work {
 public:
  /// `transfer` is Gloo's work, if that may not have finished.
  Work(c10::Stream stream, std::vector<at::Tensor> outputs, std::vector<at::Tensor> held,
       c10::intrusive_ptr<c10d::Work> transfer, bool blocks_host)
      : stream_(stream),
        outputs_(std::move(outputs)),
        held_(std::move(held)),
        transfer_(std::move(transfer)),
        blocks_host_(blocks_host),
        future_(c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                         std::vector{stream.device()})) {
    end_.record(stream);
    const c10::StreamGuard guard(stream);
    future_->markCompleted(outputs_);
  }

  /// NCCL's watchdog holds the tensors of a work that nobody waits for, until it is done.
  ~Work() override {
    for (const at::Tensor& each : held_) {
      fake::FakeGuard().recordDataPtrOnStream(each.storage().data_ptr(), stream_);
    }
    // Gloo would abandon the transfer.
    if (transfer_ && !is_transferred_) transfer_.release();
  }

  bool wait(std::chrono::milliseconds timeout) override {
    synchronize();
    if (blocks_host_) fake::current_fake_stream(stream_.device_index()).synchronize();
    if (timeout != kNoTimeout) end_.synchronize();
    return true;
  }

  void synchronize() override {
    finish_transfer();
    end_.block(fake::current_fake_stream(stream_.device_index()));
    const std::lock_guard<std::mutex> lock(mutex_);
    held_.clear();
  }

  bool isCompleted() override {
    finish_transfer();
    return end_.query();
  }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    finish_transfer();
    return future_;
  }

  std::vector<at::Tensor> result() override { return outputs_; }
  int sourceRank() const override { return transfer_ ? transfer_->sourceRank() : -1; }

 private:
  void finish_transfer() {
    if (transfer_ && !is_transferred_.exchange(true)) transfer_->wait();
  }

  c10::Stream stream_;
  c10::Event end_{c10::kCUDA};
  std::vector<at::Tensor> outputs_;
  std::vector<at::Tensor> held_;
  c10::intrusive_ptr<c10d::Work> transfer_;
  bool blocks_host_;
  std::atomic<bool> is_transferred_ = false;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

/// One call of an operator of c10d's.
class Collective {
 public:
  /// They are caught on their way to their CUDA kernels, which only pick the group's back end.
  static void install() {
    fake::for_each_operator([](const c10::OperatorHandle& op) {
      if (!fake::is_collective(op.schema())) return;
      fake::FakeRegistry::replace(op, c10::DispatchKey::BackendSelect,
                                  torch::CppFunction::makeFromBoxedFunction<&intercept>());
    });
    c10d::TimerRegistry()->Register(
        c10::kCUDA, [](c10::Device /*device*/) { return std::make_unique<Timer>(); },
        c10::REGISTRY_PREFERRED);
  }

 private:
  /// DistributedDataParallel needs one for its statistics.
  struct Timer final : c10d::Timer {
    std::optional<std::int64_t> measureDifference(Event start, Event end) override {
      const auto from = getTimestamp(start), to = getTimestamp(end);
      return from && to && *from <= *to ? std::optional(*to - *from) : std::nullopt;
    }
  };

  static void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        torch::jit::Stack* stack) {
    keys = keys &
           c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect);
    if (keys.highestPriorityTypeId() == c10::DispatchKey::SparseCUDA) {
      fake::refuse("a collective on a sparse tensor");
    }
    if (keys.highestPriorityTypeId() != c10::DispatchKey::CUDA || op.schema().returns().empty()) {
      return op.redispatchBoxed(keys, stack);
    }
    Collective(op, *stack).run();
  }

  Collective(const c10::OperatorHandle& op, torch::jit::Stack& stack)
      : op_(op),
        name_(op.schema().name().substr(std::strlen("c10d::"))),
        stack_(stack),
        first_(stack.size() - op.schema().arguments().size()),
        group_(argument("process_group")->toCustomClass<c10d::ProcessGroup>()),
        current_(fake::current_fake_stream(
            fake::FakeKernels::device_of(c10::ArrayRef(stack).slice(first_)).index())) {}

  c10::IValue* argument(const char* name) const {
    const auto index = op_.schema().argumentIndexWithName(name);
    return index ? &stack_[first_ + *index] : nullptr;
  }

  bool is_point_to_point() const { return name_ == "send" || name_.rfind("recv_", 0) == 0; }

  bool writes_to(const std::string& name) const {
    if (name != "tensors") return name.rfind("output", 0) == 0;
    const c10::IValue* root = argument("root_rank");
    if (!root) return name_ != "send";
    return (root->toInt() == group_->getRank()) == (name_ == "reduce_");
  }

  c10::Stream choose_stream() const {
    const c10::IValue* is_async = argument("async_op");
    if (is_async && !is_async->toBool()) return current_;
    const c10::IValue* peer = argument(name_ == "send" ? "dst" : "src");
    static auto* const ids = new std::map<std::pair<const void*, std::int64_t>, c10::StreamId>;
    const fake::LockedOrder lock;
    const auto found = ids->try_emplace({group_.get(), peer ? peer->toInt() : -1},
                                        kFirstGroupStream + ids->size());
    return fake::fake_stream(current_.device_index(), found.first->second);
  }

  /// Gloo lacks NCCL's scaled sums. Returns what each term of a plain sum must be multiplied by.
  std::optional<double> replace_scaled_sum() const {
    c10::IValue* value = argument("reduce_op");
    if (!value) return std::nullopt;
    const auto reduction = value->toCustomClass<c10d::ReduceOp>();
    double factor = 1.0 / group_->getSize();
    if (reduction->op_ == c10d::ReduceOp::PREMUL_SUM) {
      const auto& given = static_cast<c10d::NCCLPreMulSumSupplement&>(*reduction->supplement_);
      const at::Tensor& tensor = given.tensor_factor;
      factor = tensor.defined() ? fake::CpuAliases(current_, {}).to_cpu(tensor).item<double>()
                                : given.double_factor;
    } else if (reduction->op_ != c10d::ReduceOp::AVG) {
      return std::nullopt;
    }
    *value = c10::make_intrusive<c10d::ReduceOp>(c10d::ReduceOp::SUM);
    return factor;
  }

  /// Gloo has no float8, and compares shapes where NCCL looks only at the number of elements.
  at::Tensor in_gloos_terms(const at::Tensor& x) const {
    const bool is_flat = name_ == "_allgather_base_" || name_ == "_reduce_scatter_base_" ||
                         name_ == "allgather_into_tensor_coalesced_" ||
                         name_ == "reduce_scatter_tensor_coalesced_";
    const at::Tensor typed = x.itemsize() == 1 && !argument("reduce_op") ? x.view(at::kByte) : x;
    return is_flat ? typed.view({-1}) : typed;
  }

  void refuse_uneven_lists() const {
    if (name_ != "allgather_" && name_ != "alltoall_" && name_ != "reduce_scatter_") return;
    std::set<std::int64_t> sizes;
    for (const char* list : {"output_tensors", "input_tensors"}) {
      fake::for_each_tensor(*argument(list), [&](const at::Tensor& x) { sizes.insert(x.numel()); });
    }
    if (sizes.size() > 1) fake::refuse(op_.schema().name() + " on tensors of different sizes");
  }

  /// That of a thread which has run no Python.
  static const at::ThreadLocalState& blank_state() {
    static const at::ThreadLocalState* const state =
        std::async(std::launch::async, [] { return new at::ThreadLocalState; }).get();
    return *state;
  }

  /// Gloo's threads destroy what it was given while they hold a lock, for which a thread with the
  /// GIL may be waiting. So it gets nothing that leads to a Python object: copies of the tensors,
  /// and none of this thread's state. A receive, which is not its threads' work, is written in
  /// place.
  void run() {
    refuse_uneven_lists();
    const c10::Stream stream = choose_stream();
    const fake::FakeOriginPtr origin = fake::fake_frontend->origin_of(op_.schema().name());
    const at::ThreadLocalStateGuard no_python(blank_state());
    const fake::InsideKernel inside;
    const c10::IValue first_argument = stack_[first_];
    const std::optional<double> factor = replace_scaled_sum();
    fake::order_after(stream, current_);

    fake::CpuAliases aliases(stream, origin);
    std::vector<at::Tensor> outputs, held;
    std::vector<std::pair<at::Tensor, at::Tensor>> results;  // An alias, and Gloo's copy of it.
    for (std::size_t i = 0; first_ + i < stack_.size(); ++i) {
      const std::string& name = op_.schema().arguments()[i].name();
      const bool writes = writes_to(name);
      const bool is_output = name.rfind("output", 0) == 0;
      fake::replace_tensors(stack_[first_ + i], [&](const at::Tensor& x) {
        fake::note_use({origin, fake::lane_of(stream), writes}, x);
        if (stream != current_) held.push_back(x);
        if (is_output || name == "tensors") outputs.push_back(x);

        const at::Tensor alias = aliases.to_cpu(x);
        if (writes && is_point_to_point()) return in_gloos_terms(alias);
        const at::Tensor copy = alias.clone();
        if (writes) results.emplace_back(alias, copy);
        if (factor && !is_output) {
          if (!copy.is_floating_point()) fake::refuse("a scaled sum of integers");
          copy.mul_(*factor);
        }
        return in_gloos_terms(copy);
      });
    }
    op_.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CUDA), &stack_);

    auto transfer = stack_.back().toCustomClass<c10d::Work>();
    if (!is_point_to_point()) std::exchange(transfer, {})->wait();
    for (const auto& [alias, copy] : results) alias.copy_(copy);
    if (stack_.size() - first_ == 2) stack_[first_] = first_argument;
    stack_.back() = c10::intrusive_ptr<c10d::Work>(
        c10::make_intrusive<Work>(stream, std::move(outputs), std::move(held), std::move(transfer),
                                  /*blocks_host=*/name_ == "barrier"));
  }

  const c10::OperatorHandle& op_;
  const std::string name_;
  torch::jit::Stack& stack_;
  const std::size_t first_;
  const c10::intrusive_ptr<c10d::ProcessGroup> group_;
  const c10::Stream current_;
};

}  // namespace accrue_torch
