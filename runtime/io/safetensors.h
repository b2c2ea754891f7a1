// Safetensors files, with errors in the name of whichever operation uses them.
#pragma once

#include <accrue/tensor.h>

#include <functional>

#include "runtime/core/function_ref.h"
#include "runtime/io/header.h"
#include "runtime/support/files.h"

namespace accrue::detail {

/// Bytes that can be read at any offset.
struct ByteSource {
  std::uint64_t size;
  /// Gives all that it is asked for, which lies within `size`, or throws.
  std::function<void(void* data, std::size_t bytes, std::uint64_t offset)> read;
};

class SafetensorsReader {
 public:
  SafetensorsReader(const char* op, std::string_view path);
  /// `name` stands for the path in messages.
  SafetensorsReader(const char* op, std::string_view name, ByteSource source);

  /// The operation and the path, to start a message with.
  const std::string& op() const { return op_; }
  const Header& header() const { return header_; }
  const HeaderEntry& entry(std::string_view name) const;
  ScalarType dtype(std::string_view name) const;
  Tensor read(std::string_view name) const { return read(name, 0, entry(name).sizes); }
  /// Consecutive elements from position `first`, which must lie within the tensor, as a new CPU
  /// tensor of these sizes.
  Tensor read(std::string_view name, std::int64_t first, IntArrayRef sizes) const;

 private:
  std::string read_header() const;
  void check_layout() const;

  std::string op_;
  ByteSource source_;
  Header header_;
  std::uint64_t data_start_ = 0;
};

class SafetensorsWriter {
 public:
  SafetensorsWriter(const char* op, std::string_view path);

  const std::string& op() const { return op_; }
  /// The tensor is not read until `commit`.
  void add(std::string_view name, const Tensor& tensor);
  void add_metadata(std::string_view key, std::string_view value);
  /// Replaces the file at the path atomically.
  void commit();
  /// In place of `commit`, hands the same bytes to `sink`, in pieces.
  using Sink = FunctionRef<void(const void* data, std::size_t bytes)>;
  void write(Sink sink) { write(lay_out(), sink); }

 private:
  /// Gives each tensor its place, and returns the header's text.
  std::string lay_out();
  void write(const std::string& header, Sink sink) const;

  std::string op_;
  std::string path_;
  Header header_;
  std::vector<std::pair<HeaderEntry*, Tensor>> tensors_;
};

}  // namespace accrue::detail
