#include "runtime/core/lasting.h"

#include "kernels/unload.h"

namespace accrue::detail {
namespace {

constinit std::atomic<LastingObject*> lasting_objects = nullptr;

[[gnu::destructor(kFreeLastingObjects)]] void free_lasting_objects() {
  if (!is_being_unloaded()) return;
  while (LastingObject* newest = lasting_objects) {
    lasting_objects = newest->next;
    delete newest;
  }
}

}  // namespace

void LastingObject::keep() {
  next = lasting_objects;
  while (!lasting_objects.compare_exchange_weak(next, this)) continue;
}

}  // namespace accrue::detail
