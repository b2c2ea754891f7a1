// The bytes of files and of tensors.
#pragma once

#include <accrue/tensor.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "tests/support/scratch.h"

namespace accrue::test {

inline std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void write_file(const std::string& path, const std::string& bytes) {
  // Some file systems sync a file that was truncated, which is slow.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

/// The bytes of a safetensors file.
inline std::string framed(const std::string& header, const std::string& data = {}) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

/// Equal for two tensors only if their types, sizes, sparsity and bits are.
inline std::string bits(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  std::ostringstream text;
  text << tensor.dtype() << tensor.sizes();
  if (tensor.is_sparse()) return text.str() + bits(tensor._indices()) + bits(tensor._values());
  const Tensor host = tensor.detach().cpu().contiguous();
  const auto* first = static_cast<const char*>(host.data_ptr());
  return text.str() + std::string(first, first + host.nbytes());
}

}  // namespace accrue::test
