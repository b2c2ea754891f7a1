// Getting the C++ node behind a Python `grad_fn`, in PyTorch 2.1 and later. Needs C++17 and
// Python's headers. Include this header first, and link libtorch_python.
#pragma once

// This brings Python.h, which must come before any standard header.
#include <torch/csrc/python_headers.h>

#include <accrue/compat/torch.h>
#include <torch/csrc/autograd/python_cpp_function.h>
#include <torch/csrc/autograd/python_function.h>

namespace accrue::compat {

namespace detail {

template <class T>
NodePtr owner_of(const std::weak_ptr<T>& node) {
  return node.lock();
}
template <class Pointer>
NodePtr owner_of(const Pointer& node) {
  return node;
}

}  // namespace detail

/// Returns the node behind `grad_fn`, which may belong to a built-in operation or to a Python
/// `autograd.Function`. You must hold the GIL. The result is never null: any other object,
/// including None, throws c10::TypeError.
///
/// Up to PyTorch 2.12, a Python Function's `grad_fn` does not keep its node alive, so this throws
/// c10::Error if the graph has been freed.
inline NodePtr node_from_python(PyObject* grad_fn) {
  TORCH_CHECK_TYPE(grad_fn != nullptr,
                   "accrue::compat::node_from_python: expected a grad_fn, but got a null pointer.");
  NodePtr node;
  if (PyObject_TypeCheck(grad_fn, &THPFunctionType)) {
    node = detail::owner_of(reinterpret_cast<THPFunction*>(grad_fn)->cdata);
  } else {
    TORCH_CHECK_TYPE(torch::autograd::THPCppFunction_Check(grad_fn),
                     "accrue::compat::node_from_python: expected a grad_fn, but got ",
                     Py_TYPE(grad_fn)->tp_name, ".");
    node = reinterpret_cast<torch::autograd::THPCppFunction*>(grad_fn)->cdata;
  }
  TORCH_CHECK(node, "accrue::compat::node_from_python: this ", Py_TYPE(grad_fn)->tp_name,
              " has no node. Its graph has been freed, or it was never part of one. Keep one of "
              "the function's outputs alive.");
  return node;
}

}  // namespace accrue::compat
