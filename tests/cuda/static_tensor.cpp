// Leaves a tensor that two streams have used to be destroyed after `main`.
#include <accrue/accrue.h>

#include <cstdio>

namespace {

struct Holder {
  ~Holder() {
    const accrue::Device device = tensor.device();
    tensor.reset();
    accrue::synchronize(device);
    accrue::empty_cache(device);
    try {
      accrue::cuda::can_device_access_peer(0, 1);
    } catch (const accrue::Error& error) {
      std::puts(error.what());
    }
    try {
      accrue::ones({1}, device);
    } catch (const accrue::Error& error) {
      std::puts(error.what());
    }
  }

  accrue::Tensor tensor;
};

}  // namespace

int main() {
  const accrue::Device device("cuda:0");
  const accrue::Tensor first = accrue::ones({4}, device);
  // Made after CUDA has started, so it dies before CUDA's own exit handlers run.
  static Holder holder{first + 1};
  holder.tensor.record_stream(accrue::Stream(device));
}
