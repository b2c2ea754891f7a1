// Finding a published model's tensors: in one safetensors file, or in the shards of an index.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "runtime/io/safetensors.h"

namespace accrue::detail {

/// Opens every file and checks its header, but reads no tensor.
class ModelFiles {
 public:
  using Directory = std::map<std::string, const SafetensorsReader*, std::less<>>;

  /// `path` is a safetensors file, an index whose name ends in .json, or a folder with either.
  ModelFiles(const char* op, std::string_view path);
  ModelFiles(const ModelFiles&) = delete;
  ModelFiles& operator=(const ModelFiles&) = delete;

  /// The operation and the path of the file or index, to start a message with.
  const std::string& op() const { return op_; }
  /// The file that holds each tensor.
  const Directory& tensors() const { return tensors_; }

 private:
  const SafetensorsReader& open(const char* op, const std::filesystem::path& path);
  void open_shards(const char* op, const std::filesystem::path& index);

  std::string op_;
  std::map<std::string, SafetensorsReader> files_;
  Directory tensors_;
};

}  // namespace accrue::detail
