// The stand-in for NCCL stops each breach of its rules. Real NCCL would hang or corrupt memory, so
// these run only under the stand-in.
#include <nccl.h>

#include "tests/standin/tests/fixture.h"

namespace {

/// Two ranks, on devices 0 and 1, which this one thread drives in turn.
class Nccl : public TwoDevices {
 protected:
  void SetUp() override {
    TwoDevices::SetUp();
    ncclUniqueId id;
    ASSERT_EQ(ncclGetUniqueId(&id), ncclSuccess);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    for (int rank = 0; rank < 2; ++rank) {
      EXPECT_CUDA(cudaSetDevice(rank));
      data[rank] = upload<float>({1.0F + static_cast<float>(rank), 10, 0});
      streams[rank] = new_stream();
      ASSERT_EQ(ncclCommInitRankConfig(&comms[rank], 2, id, rank, &config), ncclInProgress);
    }
    for (int rank = 0; rank < 2; ++rank) ASSERT_EQ(state(rank), ncclSuccess);
  }

  void TearDown() override {
    for (ncclComm_t each : comms) ncclCommAbort(each);
    TwoDevices::TearDown();
  }

  ncclResult_t sum(int rank, std::size_t count = 2, int shift = 0) const {
    return ncclAllReduce(data[rank], data[rank] + shift, count, ncclFloat32, ncclSum, comms[rank],
                         streams[rank]);
  }

  ncclResult_t state(int rank) const {
    ncclResult_t found = ncclInternalError;
    ncclCommGetAsyncError(comms[rank], &found);
    return found;
  }

  ncclComm_t comms[2] = {};
  float* data[2] = {};
  cudaStream_t streams[2] = {};
};

TEST_F(Nccl, SumIsInProgressUntilAllHaveCalledAndThenOnlyQueued) {
  EXPECT_EQ(ncclAllReduce(data[1], data[1], 2, ncclFloat32, ncclSum, comms[0], streams[0]),
            ncclInvalidArgument);
  EXPECT_EQ(sum(0), ncclInProgress);
  EXPECT_EQ(state(0), ncclInProgress);
  EXPECT_DEATH(sum(0), "still in progress");
  sum(1);
  EXPECT_EQ(state(0), ncclSuccess);
  EXPECT_EQ(state(1), ncclSuccess);
  EXPECT_DEATH(download(data[1], 2), "race: .* write by ncclAllReduce");
  EXPECT_CUDA(cudaStreamSynchronize(streams[1]));
  EXPECT_EQ(download(data[1], 2), (std::vector<float>{3, 20}));
}

TEST_F(Nccl, MisuseIsStopped) {
  EXPECT_DEATH(sum(0, 2, 1), "not in place");
  EXPECT_DEATH(ncclCommDestroy(comms[0]), "not finalised");
  EXPECT_DEATH((ncclCommFinalize(comms[0]), sum(0)), "after ncclCommFinalize");
  EXPECT_DEATH((cudaStreamBeginCapture(streams[1], cudaStreamCaptureModeGlobal), sum(1)),
               "captured");
  sum(0, 2);
  sum(1, 3);
  EXPECT_DEATH(state(0), "rank 0 sums 2 .* rank 1 sums 3");
}

TEST_F(Nccl, WorkWithALostRankNeverFinishesUntilAborted) {
  ncclComm_t lost = std::exchange(comms[1], nullptr);
  ncclCommAbort(lost);
  EXPECT_DEATH(ncclCommFinalize(lost), "no longer exists");
  sum(0);
  EXPECT_EQ(state(0), ncclSuccess);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(cudaStreamQuery(streams[0]), cudaErrorNotReady);
  EXPECT_DEATH(cudaStreamSynchronize(streams[0]), "never finish");
  ncclCommAbort(std::exchange(comms[0], nullptr));
  EXPECT_CUDA(cudaStreamSynchronize(streams[0]));
}

}  // namespace
