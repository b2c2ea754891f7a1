#include "runtime/backends/cuda/faults.h"

#include <algorithm>
#include <atomic>

namespace accrue::detail::gpu {

using kernel::cuda::Fault;
using List = std::remove_const_t<Faults::Sources::element_type>;

namespace {

void merge(Faults::Sources& into, const Faults::Sources& more) {
  if (std::includes(into->begin(), into->end(), more->begin(), more->end())) return;
  auto both = std::make_shared<List>();
  std::set_union(into->begin(), into->end(), more->begin(), more->end(), std::back_inserter(*both));
  into = std::move(both);
}

}  // namespace

void Faults::add(Site site, Key stream) {
  const std::lock_guard lock(mutex_);
  if (entries_.contains(stream)) return;
  if (spare_.empty()) {
    constexpr std::size_t kCount = 128;
    void* memory = nullptr;
    ACCRUE_CUDA(site, cudaHostAlloc, &memory, kCount * sizeof(Fault),
                cudaHostAllocMapped | cudaHostAllocPortable);
    spare_ = {new (memory) Fault[kCount](), kCount};
  }
  Fault* own = spare_.data();
  spare_ = spare_.subspan(1);
  entries_[stream] = {own, std::make_shared<List>(List{{own, site.device}})};
}

Fault* Faults::own(Key stream) {
  const std::lock_guard lock(mutex_);
  return entries_.at(stream).own;
}

Faults::Sources Faults::sources(Key stream) {
  const std::lock_guard lock(mutex_);
  return entries_.at(stream).sources;
}

void Faults::follow(Key stream, const Sources& more) {
  const std::lock_guard lock(mutex_);
  merge(entries_.at(stream).sources, more);
}

void Faults::raise(const Sources& sources) {
  const std::lock_guard lock(mutex_);
  std::string text;
  for (const auto& [address, device] : *sources) {
    volatile Fault& fault = *address;
    const char* const op = fault.op;
    if (!op) continue;
    std::atomic_thread_fence(std::memory_order_acquire);
    if (text.empty()) {
      text = std::string(op) + ": index " + std::to_string(fault.index) + " is out of range [0, " +
             std::to_string(fault.limit) + "), on cuda:" + std::to_string(device) + ".";
    }
    fault.op = nullptr;
  }
  if (!text.empty()) throw Error(text);
}

void Faults::raise(int device) {
  Sources all = std::make_shared<List>();
  std::unique_lock lock(mutex_);
  for (const auto& [key, each] : entries_) {
    if (key.device == device) merge(all, each.sources);
  }
  lock.unlock();
  raise(all);
}

}  // namespace accrue::detail::gpu
