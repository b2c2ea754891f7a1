// The kernels that the program has registered.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <unordered_map>

#include "tests/standin/ptx/module.h"
#include "tests/standin/ptx/program.h"

namespace standin {

class Kernel {
 public:
  Kernel(ptx::Module& module, const char* symbol) : module_(module), symbol_(symbol) {}

  int target() const { return module_.target(); }
  // Both are worked out on first use, as a process runs few of its kernels.
  const char* name();
  const ptx::Program& program();

  bool has_run = false;
  std::size_t max_dynamic_shared_bytes = 0;  ///< Set if the program asks for more than usual.

 private:
  ptx::Module& module_;
  std::string symbol_;
  std::string name_;
  std::optional<ptx::Program> program_;
};

class Kernels {
 public:
  static Kernels& get();

  ptx::Module& add_module(const void* wrapper) { return modules_.emplace_back(wrapper); }
  Kernel& add(const void* host_stub, ptx::Module& module, const char* symbol);
  Kernel& find(const void* host_stub);

  /// Lists every kernel after `ran` or `idle`, in a new file in `folder`.
  void write_coverage(const std::string& folder);

 private:
  std::deque<ptx::Module> modules_;
  std::unordered_map<const void*, Kernel> kernels_;
};

}  // namespace standin
