#include "kernels/per_thread.h"

#include <pthread.h>

#include <atomic>
#include <utility>

#include "kernels/unload.h"

namespace accrue::detail {
namespace {

/// One thread's objects. A list outlives its thread and is used again, so the chain of all lists
/// only grows, and needs no lock that fork() could leave held.
struct ObjectList {
  /// A destructor may add more.
  void clear() {
    while (newest) delete std::exchange(newest, newest->next);
  }

  std::atomic<bool> is_taken = true;
  ThreadObject* newest = nullptr;
  ObjectList* next = nullptr;
};

constinit std::atomic<ObjectList*> object_lists = nullptr;
constinit thread_local ObjectList* own_objects = nullptr;
constinit thread_local bool is_ending = false;

// One key for all objects, since a process has few.
constinit pthread_once_t thread_key_once = PTHREAD_ONCE_INIT;
constinit pthread_key_t thread_key{};
constinit std::atomic<bool> has_thread_key = false;

void end_thread(void* /*list*/) {
  is_ending = true;
  own_objects->clear();
  std::exchange(own_objects, nullptr)->is_taken = false;
}

/// The parent's other threads may have been in the middle of changing their objects.
void forget_other_threads() {
  for (ObjectList* list = object_lists; list; list = list->next) {
    if (list == own_objects) continue;
    list->newest = nullptr;
    list->is_taken = false;
  }
}

// Early, because keys are destroyed in order: ours then marks a thread before OpenMP forgets it.
[[gnu::constructor(101)]] void make_thread_key() {
  pthread_once(&thread_key_once, [] {
    has_thread_key = pthread_key_create(&thread_key, end_thread) == 0;
    pthread_atfork(nullptr, nullptr, forget_other_threads);
  });
}

ObjectList* take_list() {
  for (ObjectList* list = object_lists; list; list = list->next) {
    if (!list->is_taken.exchange(true)) return list;
  }
  auto* const list = new ObjectList{.next = object_lists};
  while (!object_lists.compare_exchange_weak(list->next, list)) continue;
  return list;
}

ObjectList& thread_objects() {
  if (own_objects) return *own_objects;
  make_thread_key();
  own_objects = take_list();
  if (has_thread_key) pthread_setspecific(thread_key, own_objects);
  return *own_objects;
}

[[gnu::destructor(kFreeThreadObjects)]] void free_thread_objects() {
  if (has_thread_key.exchange(false)) pthread_key_delete(thread_key);
  if (!is_being_unloaded()) return;
  ObjectList& own = thread_objects();
  for (ObjectList* list = object_lists; list; list = list->next) list->clear();
  own.clear();  // What the others' destructors have made.
  for (ObjectList* list = object_lists; list;) delete std::exchange(list, list->next);
}

}  // namespace

bool thread_is_ending() {
  if (!is_ending) thread_objects();
  return is_ending;
}

void ThreadObject::keep() { next = std::exchange(thread_objects().newest, this); }

}  // namespace accrue::detail
