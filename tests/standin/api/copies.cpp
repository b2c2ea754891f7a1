// Allocation, copies and fills.
#include <cstring>

#include "tests/standin/api/entry.h"
#include "tests/standin/model/work.h"

using namespace standin;

namespace {

/// One end of a copy.
struct End {
  End(Machine& machine, const void* pointer, std::size_t size)
      : address(address_of(pointer)), allocation(machine.memory.find_near(address)) {
    require(pointer != nullptr, cudaErrorInvalidValue);
    require(!allocation || address + size <= allocation->bytes().end, cudaErrorInvalidValue);
  }

  bool is_pageable() const { return allocation == nullptr; }
  bool is_pinned() const { return allocation && allocation->is_pinned(); }
  bool is_on_device() const { return allocation && !allocation->is_pinned(); }

  Address address;
  const Allocation* allocation;
};

void check_direction(const End& to, const End& from, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return;
  require(kind >= 0 && kind < cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  if (to.is_on_device() != to_device || from.is_on_device() != from_device) {
    stop("the direction of a copy does not match its pointers");
  }
}

void copy(Machine& machine, const char* name, void* to, const void* from, std::size_t size,
          cudaMemcpyKind kind, Stream& stream) {
  const End target(machine, to, size);
  const End source(machine, from, size);
  check_direction(target, source, kind);
  if (target.address < source.address + size && source.address < target.address + size) {
    stop("the ranges of a copy overlap");
  }
  Work work(name, stream, Work::Kind::Copy);
  const auto locate = [&](const End& end, bool writes) {
    return end.is_pageable() ? nullptr : work.use(end.address, size, writes);
  };
  std::byte* const read = locate(source, false);
  std::byte* const written = locate(target, true);
  std::memcpy(written ? written : to, read ? read : from, size);

  const std::size_t timeline = stream.progress.timeline;
  const std::uint64_t time = stream.progress.clock[timeline];
  if (source.is_pinned()) machine.transfers.add({timeline, time, false}, read, size);
  if (target.is_pinned()) machine.transfers.add({timeline, time, true}, written, size);
}

void queue_copy(Machine& machine, const char* name, void* to, const void* from, std::size_t size,
                cudaMemcpyKind kind, cudaStream_t stream) {
  machine.submit(machine.stream(stream),
                 [=](Stream& on) { copy(Machine::get(), name, to, from, size, kind, on); });
}

void release(Machine& machine, void* pointer, bool is_pinned) {
  if (pointer == nullptr) return;
  machine.check_unsafe_call();
  const Allocation* found = machine.memory.find(address_of(pointer));
  require(found && found->address == address_of(pointer) && found->is_pinned() == is_pinned,
          cudaErrorInvalidValue);
  ++machine.host_waits;  // It may block, but a program cannot count on that for order.
  machine.transfers.settle(found->bytes(), true);
  machine.shadow.forget(found->bytes());
  machine.memory.release(*found);
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return enter([&](Machine& machine) {
    const int device = machine.current_device().index;
    machine.check_unsafe_call();
    require(size <= machine.settings.memory - machine.memory.used(device),
            cudaErrorMemoryAllocation);
    *pointer = size == 0 ? nullptr : machine.memory.allocate(size, device);
  });
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned) {
  return enter_context([&](Machine& machine) {
    machine.check_unsafe_call();
    require(size < std::size_t{1} << 40, cudaErrorMemoryAllocation);
    *pointer = size == 0 ? nullptr : machine.memory.allocate(size, kHost);
  });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t size) {
  return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}

cudaError_t cudaFree(void* pointer) {
  return enter_context([&](Machine& machine) { release(machine, pointer, false); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return enter_context([&](Machine& machine) { release(machine, pointer, true); });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return enter([&](Machine& machine) {
    *free = machine.settings.memory - machine.memory.used(machine.current_device().index);
    *total = machine.settings.memory;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return enter([&](Machine& machine) {
    const Allocation* found = machine.memory.find(address_of(pointer));
    void* const same = const_cast<void*>(pointer);
    if (found == nullptr) {
      *attributes = {cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, same};
    } else if (found->is_pinned()) {
      *attributes = {cudaMemoryTypeHost, 0, same, same};
    } else {
      *attributes = {cudaMemoryTypeDevice, found->owner, same, nullptr};
    }
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t size, cudaMemcpyKind kind) {
  return enter([&](Machine& machine) {
    Stream& stream = *machine.current_device().legacy_stream;
    if (size == 0) return;
    const End target(machine, to, size);
    const End source(machine, from, size);
    // A copy from pageable memory waits for the stream, but may return before its own data lands.
    const bool is_staged = source.is_pageable() && target.is_on_device();
    if (is_staged) {
      machine.advance(stream);
      machine.wait_for(stream.progress);
    }
    copy(machine, "cudaMemcpy", to, from, size, kind, stream);
    if (!target.is_on_device() || source.is_pinned()) machine.wait_for(stream.progress);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return enter_context([&](Machine& machine) {
    if (size == 0) return;
    queue_copy(machine, "cudaMemcpyAsync", to, from, size, kind, stream);
    // With pageable memory it may block or not: that counts as a wait, and orders nothing.
    if (End(machine, to, size).is_pageable() || End(machine, from, size).is_pageable()) {
      ++machine.host_waits;
    }
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                std::size_t size, cudaStream_t stream) {
  return enter_context([&](Machine& machine) {
    if (size == 0) return;
    for (const auto& [pointer, device] :
         {std::pair<const void*, int>(to, to_device), {from, from_device}}) {
      const int claimed = machine.device(device).index;
      const End end(machine, pointer, size);
      if (!end.is_on_device() || end.allocation->owner != claimed) {
        stop("wrong device: ", pointer, " is not memory of device ", claimed);
      }
    }
    queue_copy(machine, "cudaMemcpyPeerAsync", to, from, size, cudaMemcpyDefault, stream);
  });
}

cudaError_t cudaMemsetAsync(void* pointer, int value, std::size_t size, cudaStream_t stream) {
  return enter_context([&](Machine& machine) {
    if (size == 0) return;
    require(!End(machine, pointer, size).is_pageable(), cudaErrorInvalidValue);
    machine.submit(machine.stream(stream), [=](Stream& on) {
      Work work("cudaMemset", on, Work::Kind::Kernel);
      std::memset(work.use(address_of(pointer), size, true), value, size);
    });
  });
}

cudaError_t cudaMemset(void* pointer, int value, std::size_t size) {
  return cudaMemsetAsync(pointer, value, size, cudaStreamLegacy);
}

}  // extern "C"
