#include <accrue/dlpack.h>
#include <dlpack/dlpack.h>

#include "tests/io/bytes.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

/// Another library's float32 [2, 3], which counts the calls of its deleter.
struct Foreign {
  float elements[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  std::int64_t shape[2] = {2, 3};
  std::int64_t strides[2] = {1, 2};
  int deleted = 0;
  DLManagedTensor managed{{elements, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0},
                          &deleted,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
};

TEST(DlpackImport, SharesMemoryUntilTheLastViewIsGone) {
  Foreign foreign;
  Tensor row = from_dlpack(&foreign.managed)[1];
  EXPECT_THAT(row, Holds({3, 4, 5}));
  row.zero_();
  EXPECT_EQ(foreign.elements[4], 0);
  EXPECT_EQ(foreign.deleted, 0);
  row.reset();
  EXPECT_EQ(foreign.deleted, 1);
}

TEST(DlpackImport, FollowsStridesAndTheByteOffset) {
  Foreign foreign;
  foreign.managed.dl_tensor.strides = foreign.strides;
  foreign.managed.dl_tensor.byte_offset = 8;
  foreign.managed.deleter = nullptr;
  EXPECT_THAT(from_dlpack(&foreign.managed), Holds({{2, 4, 6}, {3, 5, 7}}));
  foreign.shape[0] = 1;
  foreign.strides[0] = -1;
  EXPECT_THAT(from_dlpack(&foreign.managed), Holds({{2, 4, 6}}));
}

TEST(DlpackImport, AnErrorLeavesTheTensorWithTheCaller) {
  const std::pair<void (*)(DLTensor&), const char*> faults[] = {
      {[](DLTensor& t) { t.dtype.code = kDLUInt; }, "code 1, 32 bits"},
      {[](DLTensor& t) { t.dtype.lanes = 4; }, "4 lanes"},
      {[](DLTensor& t) { t.device.device_type = kDLROCM; }, "device type 10"},
      {[](DLTensor& t) {
         t.device = DLDevice{kDLCUDA, 4096};
       },
       "CUDA device 4096"},
      {[](DLTensor& t) { t.ndim = -1; }, "-1 dimensions"},
      {[](DLTensor& t) { t.shape[0] = -2; }, "[-2, 3]"},
      {[](DLTensor& t) { t.strides[1] = -1; }, "negative"},
      {[](DLTensor& t) { t.byte_offset = 2; }, "not aligned"},
      {[](DLTensor& t) { t.data = nullptr; }, "null"}};
  for (const auto& fault : faults) {
    Foreign foreign;
    foreign.managed.dl_tensor.strides = foreign.strides;
    fault.first(foreign.managed.dl_tensor);
    EXPECT_ERROR(from_dlpack(&foreign.managed), "from_dlpack", fault.second);
    EXPECT_EQ(foreign.deleted, 0);
  }
}

TEST(DlpackExport, KeepsTheMemoryAndShapeUntilTheDeleterIsCalled) {
  float elements[4] = {};
  bool freed = false;
  Tensor source = from_blob(elements, {4}, [&](void*) { freed = true; });
  DLManagedTensor* managed = to_dlpack(source);
  source.set_data(zeros({2, 2}));
  source.reset();
  EXPECT_EQ(managed->dl_tensor.shape[0], 4);
  EXPECT_FALSE(freed);
  managed->deleter(managed);
  EXPECT_TRUE(freed);
}

TEST(DlpackExport, RefusesWhatDlpackCannotDescribe) {
  EXPECT_ERROR(to_dlpack(Tensor()), "to_dlpack", "undefined");
  EXPECT_ERROR(to_dlpack(sparse_coo_tensor(tensor({{0}}, kInt64), ones({1}), {2})), "sparse");
  const sim::Machine machine;
  EXPECT_ERROR(to_dlpack(ones({1}, Device(kSim))), "sim:0", "CPU first");
}

using Dlpack = DeviceTest;

TEST_F(Dlpack, ARoundTripIsTheSameMemoryWithoutHistory) {
  if (device().type() == kSim) GTEST_SKIP() << "DLPack has no simulated device.";
  const std::pair<ScalarType, int> codes[] = {{kBool, 6},     {kUInt8, 1},   {kInt64, 0},
                                              {kFloat16, 2},  {kFloat32, 2}, {kFloat64, 2},
                                              {kBFloat16, 4}, {kInt8, 0},    {kInt32, 0}};
  for (const auto& [type, code] : codes) {
    const Tensor whole = leaf({{0, 1, 2}, {3, 4, 5}}).to(type);
    for (const Tensor& source :
         {whole, whole.t().slice(0, 1), whole[1][2], whole[0].expand({2, 3})}) {
      DLManagedTensor* managed = to_dlpack(source);
      EXPECT_EQ(managed->dl_tensor.dtype.code, code);
      EXPECT_EQ(managed->dl_tensor.device.device_type, device().is_cpu() ? kDLCPU : kDLCUDA);
      const Tensor back = from_dlpack(managed);
      EXPECT_EQ(back.data_ptr(), source.data_ptr());
      EXPECT_EQ(back.device(), source.device());
      EXPECT_EQ(back.strides(), source.strides());
      EXPECT_EQ(bits(back), bits(source));
      EXPECT_FALSE(back.requires_grad());
    }
    EXPECT_EQ(from_dlpack(to_dlpack(whole.slice(1, 0, 0))).sizes(), IntArrayRef({2, 0}));
  }
}

TEST(DlpackVersioned, ChecksTheVersionAndTheFlags) {
  const Tensor source = ones({2});
#ifdef DLPACK_MAJOR_VERSION
  DLManagedTensorVersioned* managed = to_dlpack_versioned(source);
  managed->version.major = 2;
  EXPECT_ERROR(from_dlpack(managed), "DLPack 2");
  managed->version.major = 1;
  managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  EXPECT_ERROR(from_dlpack(managed), "read-only");
  managed->flags = 0;
  EXPECT_EQ(from_dlpack(managed).data_ptr(), source.data_ptr());
#else
  EXPECT_ERROR(to_dlpack_versioned(source), "build with DLPack 1");
#endif
}

}  // namespace
}  // namespace accrue::test
