// The members of the built-in options and states by name, for comparing, saving and loading them.
#pragma once

#include <accrue/optim/optimizer.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <typeinfo>
#include <variant>
#include <vector>

namespace accrue::detail {

struct Field {
  const char* name;  ///< Stored files hold it, so it must not change.
  std::variant<bool*, std::int64_t*, double*, std::optional<std::int64_t>*, Tensor*,
               std::deque<Tensor>*>
      member;
};

/// Empty for a class of the user's.
std::vector<Field> fields_of(optim::OptimizerOptions& options);
std::vector<Field> fields_of(optim::OptimizerParamState& state);

/// For a virtual function that a class of the user's needed to override.
[[noreturn]] void fail_override(const char* op, const std::type_info& type);

}  // namespace accrue::detail
