// Writes observations, one to a line: a path, a tolerance, a text and a remark, between tabs.
#pragma once

#include <ostream>
#include <sstream>
#include <string>
#include <vector>

#include "runtime/core/function_ref.h"
#include "tests/conformance/observe/library.h"
#include "tests/support/text.h"

namespace accrue::test {

void record_to(std::ostream& out);

/// Runs `body` with `name` added to the path, and notes whether it throws. Scenarios nest.
void scenario(const std::string& name, detail::FunctionRef<void()> body);

using ::accrue::test::text_of;

const char* name_of(ScalarType type);

/// Text that must be the same.
void note_text(const std::string& name, const std::string& text);
/// The elements alone, which must agree to the rounding of type `precision`.
void note_values(const std::string& name, const Tensor& tensor, ScalarType precision);

/// The type, sizes, strides, elements and place in the graph.
void note(const std::string& name, const Tensor& tensor);
void note(const std::string& name, const std::vector<Tensor>& tensors);
void note(const std::string& name, ScalarType type);
void note(const std::string& name, double value);
template <class T>
void note(const std::string& name, const T& value) {
  note_text(name, text_of(value));
}

}  // namespace accrue::test

/// A scenario of one expression, whose value is noted.
#define OBSERVE(...) scenario(#__VA_ARGS__, [&] { note("value", (__VA_ARGS__)); })
/// The same for a statement.
#define ATTEMPT(...) scenario(#__VA_ARGS__, [&] { __VA_ARGS__; })
