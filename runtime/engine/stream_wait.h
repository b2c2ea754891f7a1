// Ordering one stream after another, of any kind of device.
#pragma once

#include <accrue/stream.h>

#include "runtime/device/activity.h"

namespace accrue::detail {

/// A stream can wait only for its own kind of device; between kinds, the host steps in.
inline void wait_for(Stream waiter, const Event& event, Stream recorded_on, Purpose purpose) {
  const ForPurpose scope(purpose);
  if (waiter.device().type() == recorded_on.device().type()) return waiter.wait_event(event);
  event.synchronize();
}

/// The same for all the work that `other` has been given so far.
inline void wait_for(Stream waiter, Stream other, Purpose purpose) {
  Event done;
  done.record(other);
  wait_for(waiter, done, other, purpose);
}

}  // namespace accrue::detail
