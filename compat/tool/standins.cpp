#include "compat/tool/standins.h"

#include <accrue/compat/version.h>

namespace cli {
namespace {

StandIn imitate(const fs::path& headers, const std::string& name, accrue::compat::Version version,
                int arguments, bool intrusive) {
  constexpr int kStandard = 17;
  const bool new_streams = accrue::compat::defers_first_wait(version);
  const auto define = [](const std::string& macro, int value) {
    return "-D" + macro + '=' + std::to_string(value);
  };
  return {
      name,
      {.arguments = {arguments},
       .stream_design = {new_streams ? kNewStreams : kOldStreams},
       .node_pointer = {intrusive ? "c10::intrusive_ptr" : "std::shared_ptr"},
       .cxx_standard = {kStandard}},
      {"-std=c++" + std::to_string(kStandard), "-isystem", headers,
       define("TORCH_VERSION_MAJOR", version.major), define("TORCH_VERSION_MINOR", version.minor),
       define("TORCH_VERSION_PATCH", version.patch), define("ACCRUE_STANDIN_ARGUMENTS", arguments),
       define("ACCRUE_STANDIN_NEW_STREAMS", new_streams),
       define("ACCRUE_STANDIN_INTRUSIVE", intrusive)}};
}

}  // namespace

std::vector<StandIn> standins(const fs::path& headers) {
  return {imitate(headers, "like 2.7.1", {2, 7, 1}, 4, false),
          imitate(headers, "like 2.9.1", {2, 9, 1}, 4, false),
          imitate(headers, "like 2.10.0", {2, 10, 0}, 5, false),
          imitate(headers, "like 2.13.0", {2, 13, 0}, 5, true),
          imitate(headers, "no release", {2, 7, 1}, 3, false)};
}

Strings standin_header_names() {
  return {"ATen/ATen.h",
          "ATen/Functions.h",
          "ATen/TensorOperators.h",
          "ATen/core/Tensor.h",
          "c10/core/Device.h",
          "c10/core/Event.h",
          "c10/core/Stream.h",
          "c10/core/StreamGuard.h",
          "c10/core/impl/VirtualGuardImpl.h",
          "c10/util/Exception.h",
          "c10/util/Optional.h",
          "c10/util/intrusive_ptr.h",
          "torch/all.h",
          "torch/csrc/autograd/edge.h",
          "torch/csrc/autograd/function.h",
          "torch/csrc/autograd/input_buffer.h",
          "torch/csrc/autograd/variable.h",
          "torch/torch.h",
          "torch/types.h",
          "torch/version.h"};
}

}  // namespace cli
