// What the tests of streams share. They are outside namespace accrue, as a user's code is, because
// reports leave out that namespace's frames.
#pragma once

#include <accrue/accrue.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "tests/support/device_test.h"
#include "tests/support/probes.h"
#include "tests/support/text.h"

using namespace accrue;
using namespace accrue::test;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

inline Device sim_device(int index = 0) { return {kSim, index}; }

/// Runs `work` on `stream`, and orders nothing.
template <class Work>
auto on(Stream stream, const Work& work) {
  const StreamGuard guard(stream);
  return work();
}

/// Runs `work` on `side`, after and before the current stream's, even if it throws. That orders the
/// forward pass only.
template <class Work>
Tensor fork_join(Stream side, const Work& work) {
  const Stream main = current_stream(side.device());
  side.wait_stream(main);
  try {
    Tensor result = on(side, work);
    result.record_stream(main);
    main.wait_stream(side);
    return result;
  } catch (...) {
    main.wait_stream(side);
    throw;
  }
}

/// No device is another's peer.
inline std::vector<std::vector<bool>> no_peers(int devices) {
  std::vector<std::vector<bool>> matrix(devices, std::vector<bool>(devices, false));
  return matrix;
}

/// Keeps the warning that a leaf is used on several streams out of the output.
class QuietTest : public ::testing::Test {
 protected:
  const Warnings warnings;
};
