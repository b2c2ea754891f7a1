#include "tests/conformance/observe/record.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <exception>
#include <unordered_map>

namespace accrue::test {
namespace {

std::ostream* output = nullptr;
std::string current_path;

/// The path of `name` within the current scenario, numbered if it has been used.
std::string new_path(const std::string& name) {
  static std::unordered_map<std::string, int> uses;
  const std::string path = current_path.empty() ? name : current_path + " > " + name;
  const int count = ++uses[path];
  return count == 1 ? path : text_of(path, " #", count);
}

void write_line(const std::string& path, double tolerance, std::string text,
                const std::string& remark = {}) {
  std::replace(text.begin(), text.end(), '\n', ' ');
  *output << path << '\t' << tolerance << '\t' << text << '\t'
          << remark.substr(0, remark.find('\n')) << '\n';
}

double tolerance_of(ScalarType type) {
  if (type == kFloat64) return 1e-10;
  if (type == kFloat32) return 2e-5;
  if (type == kFloat16) return 4e-3;
  return type == kBFloat16 ? 3e-2 : 0;
}

template <class T>
std::string digits_of(T value) {
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof(digits), value).ptr};
}

template <class T>
std::string elements_of(const Tensor& tensor, ScalarType type) {
  // A copy always has memory, which libtorch's gradients that are known to be zero lack.
  const Tensor flat = torch::empty(tensor.sizes(), type).copy_(tensor);
  const T* const data = flat.data_ptr<T>();
  std::string text;
  for (std::int64_t i = 0, count = flat.numel(); i < count; ++i) {
    text += (i > 0 ? " " : "") + digits_of(data[i]);
  }
  return text;
}

/// A stride that leads to no element is left out.
std::string strides_of(const Tensor& tensor) {
  if (tensor.is_sparse()) return "sparse";
  std::string text;
  for (std::int64_t d = 0; d < tensor.dim(); ++d) {
    if (d > 0) text += ' ';
    text += tensor.size(d) > 1 && tensor.numel() > 0 ? digits_of(tensor.stride(d)) : "_";
  }
  return text;
}

}  // namespace

void record_to(std::ostream& out) { output = &out; }

void scenario(const std::string& name, detail::FunctionRef<void()> body) {
  const std::string outer = std::exchange(current_path, new_path(name));
  try {
    body();
    write_line(current_path, 0, "ok");
  } catch (const std::exception& error) {
    write_line(current_path, 0, "error", message_of(error));
  }
  current_path = outer;
}

const char* name_of(ScalarType type) {
  if (type == kBool) return "bool";
  if (type == kUInt8) return "uint8";
  if (type == kInt8) return "int8";
  if (type == kInt32) return "int32";
  if (type == kInt64) return "int64";
  if (type == kFloat16) return "float16";
  if (type == kBFloat16) return "bfloat16";
  if (type == kFloat32) return "float32";
  return type == kFloat64 ? "float64" : "another type";
}

void note_text(const std::string& name, const std::string& text) {
  write_line(new_path(name), 0, text);
}

void note_values(const std::string& name, const Tensor& tensor, ScalarType precision) {
  if (!tensor.defined()) return note_text(name, "undefined");
  const Tensor dense = tensor.is_sparse() ? tensor.detach().to_dense() : tensor.detach();
  if (!dense.is_floating_point()) return note_text(name, elements_of<std::int64_t>(dense, kInt64));
  write_line(new_path(name), tolerance_of(precision), elements_of<double>(dense, kFloat64));
}

void note(const std::string& name, const Tensor& tensor) {
  scenario(name, [&] {
    if (!tensor.defined()) return note_text("form", "undefined");
    const char* const role = !tensor.requires_grad() ? "constant"
                             : tensor.is_leaf()      ? "leaf"
                                                     : "recorded";
    note_text("form", text_of(role, ' ', name_of(tensor.scalar_type()), ' ', tensor.sizes()));
    note_text("strides", strides_of(tensor));
    note_values("elements", tensor, tensor.scalar_type());
  });
}

void note(const std::string& name, const std::vector<Tensor>& tensors) {
  note_text(name, digits_of(tensors.size()));
  for (std::size_t i = 0; i < tensors.size(); ++i) note(text_of(name, ' ', i), tensors[i]);
}

void note(const std::string& name, ScalarType type) { note_text(name, name_of(type)); }

void note(const std::string& name, double value) {
  write_line(new_path(name), tolerance_of(kFloat32), digits_of(value));
}

}  // namespace accrue::test
