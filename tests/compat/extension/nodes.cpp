// Gives nodes_test.py what compat::node_from_python returns.
#include <accrue/compat/python.h>

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

namespace compat = accrue::compat;

namespace {

struct Held {
  compat::NodePtr node;
};

}  // namespace

PYBIND11_MODULE(nodes, module) {
  pybind11::class_<Held>(module, "Held")
      .def("name", [](const Held& held) { return held.node->name(); })
      .def("made", [](const Held& held, const at::Tensor& x) { return held.node == x.grad_fn(); });
  module.def("hold", torch::wrap_pybind_function([](const pybind11::object& grad_fn) {
               return Held{compat::node_from_python(grad_fn.ptr())};
             }));
}
