// The same as context.h, for the fragments that need PyTorch.
#pragma once

#include <ATen/DLConvertor.h>
#include <accrue/compat/fake_accelerator.h>
#include <accrue/compat/torch.h>
#include <accrue/dlpack.h>

#include <cassert>

namespace compat = accrue::compat;

namespace checkpoints_page {
extern at::Tensor theirs;
}

namespace compat_page {
extern torch::autograd::InputBuffer buffer;
extern std::size_t pos;
extern at::Tensor grad;
extern compat::OptionalStream producer, consumer;
extern torch::autograd::Node* node;
void run_my_extension(c10::Device device, c10::Stream from, c10::Stream to);
}  // namespace compat_page
