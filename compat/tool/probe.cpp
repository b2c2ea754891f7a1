#include "compat/tool/probe.h"

#include <accrue/compat/version.h>

#include <algorithm>

#include "compat/tool/elf.h"
#include "runtime/support/text.h"

namespace cli {
namespace {

using accrue::detail::demangle;

std::string read_if_present(const fs::path& path) {
  return fs::exists(path) ? read_file(path) : "";
}

/// A header without its comments, on one line, with single spaces.
std::string read_code(const fs::path& path) {
  const std::string text = read_if_present(path);
  std::string code;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "//") == 0) {
      i = std::min(text.find('\n', i), text.size());
      code += ' ';
    } else if (text.compare(i, 2, "/*") == 0) {
      i = std::min(text.find("*/", i + 2), text.size()) + 1;
      code += ' ';
    } else {
      code += text[i];
    }
  }
  return join(split(code, " \t\r\n"), " ");
}

std::optional<int> to_number(const std::string& digits) {
  if (digits.empty()) return std::nullopt;
  return std::stoi(digits);
}

/// The parameters of the first parenthesis in `declaration`, without their default values.
Strings parameters_of(const std::string& declaration) {
  Strings parameters(1);
  int depth = 0;
  for (const char c : declaration.substr(declaration.find('(') + 1)) {
    depth += contains("<({", {&c, 1}) - contains(">)}", {&c, 1});
    if (depth < 0) break;
    if (depth == 0 && c == ',') {
      parameters.emplace_back();
    } else {
      parameters.back() += c;
    }
  }
  for (std::string& parameter : parameters) {
    parameter = join(split(parameter.substr(0, parameter.find('=')), " "), " ");
  }
  return parameters;
}

bool is_known_form(const Strings& parameters) {
  if (parameters.size() < 3 || parameters.size() > 5) return false;
  for (std::size_t i = 2; i < parameters.size(); ++i) {
    const char* type = i == 4 ? "(Node ?\\*)" : "(optional<[a-z0-9:]*Stream>)";
    if (find_first(parameters[i], type).empty()) return false;
  }
  return true;
}

Finding<std::string> find_version(const Installation& torch) {
  for (const std::string header :
       {"torch/headeronly/version.h", "torch/csrc/api/include/torch/version.h"}) {
    const std::string code = read_code(torch.include() / header);
    Strings numbers;
    for (const std::string part : {"MAJOR", "MINOR", "PATCH"}) {
      append(numbers, find_all(code, "define TORCH_VERSION_" + part + " ([0-9]{1,4})"));
    }
    if (numbers.size() == 3) return {join(numbers, "."), "the macros in " + header};
  }
  return {std::nullopt, "torch/version.h defines no TORCH_VERSION_MAJOR, _MINOR and _PATCH"};
}

Finding<int> find_arguments(const std::string& input_buffer) {
  Finding<int> longest{std::nullopt, "input_buffer.h declares no add"};
  for (const std::string& declaration : find_all(input_buffer, "void (add ?\\([^;]*)")) {
    const Strings parameters = parameters_of(declaration);
    const std::string how = "input_buffer.h declares add(" + join(parameters, ", ") + ")";
    const int count = static_cast<int>(parameters.size());
    if (is_known_form(parameters) && count > longest.value.value_or(0)) longest = {count, how};
    if (!longest.value) longest.how = how + ", which is no known form";
  }
  return longest;
}

Finding<std::string> find_stream_design(const std::string& input_buffer) {
  if (contains(input_buffer, "ready_events")) {
    return {kNewStreams, "InputBuffer has ready_events, for its reader to wait on"};
  }
  return {kOldStreams, "InputBuffer has no ready_events, so add does the waiting"};
}

Finding<std::string> find_node_pointer(const Installation& torch) {
  const std::string type = find_first(read_code(torch.include() / "torch/csrc/autograd/edge.h"),
                                      "([A-Za-z0-9_:]+) ?< ?Node ?> function ?[;{=]");
  if (type.empty()) return {std::nullopt, "edge.h declares no pointer named Edge::function"};
  return {type, "edge.h declares " + type + "<Node> function"};
}

Finding<int> find_minimum(const Installation& torch) {
  const std::optional<int> standard = to_number(
      find_first(read_code(torch.include() / "ATen/ATen.h"), "error C\\+\\+([0-9]{2}) or later"));
  return {standard, standard ? "the #error check in ATen/ATen.h" : "ATen/ATen.h has no check"};
}

/// CMake can ask for a standard as a property, a compile feature or a flag. The highest counts.
Finding<int> find_standard(const std::string& config) {
  const std::string code = join(find_all(config, "^([^#\n]+)"), " ");
  Finding<int> highest{std::nullopt, "there is no TorchConfig.cmake that asks for a C++ standard"};
  for (const auto& [start, name] : {std::pair{"CXX_STANDARD[[:space:]\"]+", "CXX_STANDARD"},
                                    std::pair{"cxx_std_", "the cxx_std compile feature"},
                                    std::pair{"-std=[a-z]+\\+\\+", "the -std flag"}}) {
    for (const std::string& digits : find_all(code, start + std::string("([12][0-9])"))) {
      if (to_number(digits) <= highest.value) continue;
      highest = {to_number(digits), name + std::string(" in TorchConfig.cmake")};
    }
  }
  return highest;
}

Finding<int> find_abi(const Strings& symbols, const std::string& config) {
  // Only PyTorch's own functions count: a library may also export parts of libstdc++.
  for (const std::string& symbol : symbols) {
    if (!symbol.starts_with("_ZN3c10") && !symbol.starts_with("_ZN5torch")) continue;
    if (contains(symbol, "St7__cxx1112basic_string")) {
      return {1, "the functions of libtorch_cpu.so take std::__cxx11::string"};
    }
    if (contains(symbol, "RKSs") && contains(demangle(symbol), "std::string const&")) {
      return {0, "the functions of libtorch_cpu.so take the old std::string"};
    }
  }
  const std::optional<int> flag = to_number(find_first(config, "_GLIBCXX_USE_CXX11_ABI=([01])"));
  return {flag, flag ? "TORCH_CXX_FLAGS in TorchConfig.cmake"
                     : "neither a library's symbols nor TorchConfig.cmake show it"};
}

void find_export(const Strings& symbols, Probe& found) {
  if (!found.installation.library) {
    found.add_exported.how = "there is no libtorch_cpu.so";
    return;
  }
  found.add_exported = {false, "libtorch_cpu.so has no symbol for InputBuffer::add"};
  for (const std::string& symbol : symbols) {
    if (!symbol.starts_with("_ZN5torch8autograd11InputBuffer3addE")) continue;
    const int count = static_cast<int>(parameters_of(demangle(symbol)).size());
    const bool as_declared = count == found.arguments.value.value_or(count);
    found.add_exported = {as_declared, "libtorch_cpu.so exports " + symbol};
    if (as_declared) return;
    found.add_exported.how += ", which takes " + std::to_string(count) + " arguments instead";
  }
  found.warnings.push_back("calls to add will not link: " + found.add_exported.how);
}

void compare_with_version_table(Probe& found) {
  const auto version = accrue::compat::parse_version(found.version.text());
  if (!version) return;
  const auto compare = [&](const std::string& expected, const std::string& declared,
                           const std::string& what) {
    if (expected == declared) return;
    found.warnings.push_back("for " + what + ", the version table gives " + expected + " in " +
                             found.version.text() + ", but the headers give " + declared);
  };
  compare(std::to_string(accrue::compat::add_arity_of(*version)), found.arguments.text(),
          "the arguments of add");
  compare(accrue::compat::defers_first_wait(*version) ? kNewStreams : kOldStreams,
          found.stream_design.text(), "the stream design");
}

}  // namespace

Probe probe(const Installation& installation) {
  const std::string input_buffer =
      read_code(installation.include() / "torch/csrc/autograd/input_buffer.h");
  const std::string config =
      read_if_present(installation.root / "share/cmake/Torch/TorchConfig.cmake");
  const Strings symbols =
      installation.library ? exported_symbols(*installation.library) : Strings{};
  Probe found{.installation = installation,
              .version = find_version(installation),
              .arguments = find_arguments(input_buffer),
              .stream_design = find_stream_design(input_buffer),
              .node_pointer = find_node_pointer(installation),
              .cxx_standard = find_standard(config),
              .cxx_minimum = find_minimum(installation),
              .cxx11_abi = find_abi(symbols, config)};
  find_export(symbols, found);
  compare_with_version_table(found);
  return found;
}

Strings flags_for(const Probe& torch) {
  constexpr int kShimStandard = 17;
  const int standard = std::max(
      {kShimStandard, torch.cxx_standard.value.value_or(0), torch.cxx_minimum.value.value_or(0)});
  Strings flags{"-std=c++" + std::to_string(standard), "-isystem", torch.installation.include(),
                "-isystem", torch.installation.api_include()};
  // Naming the system's own folder again would break the standard library's #include_next.
  if (torch.installation.include() == "/usr/include")
    flags.erase(flags.begin() + 1, flags.begin() + 3);
  if (torch.cxx11_abi.value) flags.push_back("-D_GLIBCXX_USE_CXX11_ABI=" + torch.cxx11_abi.text());
  return flags;
}

}  // namespace cli
