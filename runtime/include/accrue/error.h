// Errors and warnings.
#pragma once

#include <functional>
#include <stdexcept>
#include <string_view>

namespace accrue {

/// The exception that accrue throws; "an error" in this reference means that it is thrown. The
/// message names the operation, the cause and the values.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  const char* what_without_backtrace() const noexcept { return what(); }
};

/// Thrown when a tensor or a kernel's workspace does not fit in a device's memory, or within the
/// limit that `set_memory_limit` has set.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

using WarningHandler = std::function<void(std::string_view message)>;

/// Sends warnings from all threads to `handler`, and returns the handler that it replaces. An empty
/// handler restores the default, which prints to standard error.
WarningHandler set_warning_handler(WarningHandler handler);

/// Some warnings are normally given once per process. With `on`, they are given every time.
void set_warn_always(bool on);

namespace detail {
void report_warning(std::string_view text);
}

}  // namespace accrue
