# accrue::torch: libtorch's headers and spellings. Only this target puts torch/ on the include path.
add_library(accrue_torch INTERFACE)
add_library(accrue::torch ALIAS accrue_torch)
target_link_libraries(accrue_torch INTERFACE accrue)
target_include_directories(accrue_torch INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>")

# libtorch's other headers. Each one includes <torch/torch.h>.
function(accrue_forward_headers folder)
  foreach(name IN LISTS ARGN)
    file(CONFIGURE OUTPUT "include/${folder}/${name}.h" CONTENT "#include <torch/torch.h>\n")
  endforeach()
endfunction()

# Many programs include script.h and use nothing of TorchScript.
accrue_forward_headers(torch all arg autograd cuda data enum expanding_array nn optim ordered_dict
                       script serialize types utils)
accrue_forward_headers(torch/csrc/api/include/torch all torch types)
accrue_forward_headers(torch/csrc/autograd autograd custom_function grad_mode variable)
accrue_forward_headers(torch/data dataloader dataloader_options datasets example iterator samplers
                       transforms)
accrue_forward_headers(torch/data/dataloader base stateful stateless)
accrue_forward_headers(torch/data/datasets base map mnist shared stateful tensor)
accrue_forward_headers(torch/data/samplers base distributed random sequential stream)
accrue_forward_headers(torch/data/transforms base collate lambda stack tensor)
accrue_forward_headers(torch/nn cloneable functional init module modules options pimpl utils)
foreach(folder IN ITEMS functional modules options)
  accrue_forward_headers(torch/nn/${folder} activation batchnorm conv dropout embedding instancenorm
                         linear loss normalization padding pooling rnn upsampling)
endforeach()
accrue_forward_headers(torch/nn/modules/container any functional moduledict modulelist sequential)
accrue_forward_headers(torch/nn/utils clip_grad convert_parameters rnn)
accrue_forward_headers(torch/optim adagrad adam adamw lbfgs optimizer rmsprop sgd)
accrue_forward_headers(torch/optim/schedulers lr_scheduler reduce_on_plateau_scheduler step_lr)
accrue_forward_headers(torch/serialize archive input-archive output-archive tensor)
accrue_forward_headers(ATen ATen CPUGeneratorImpl Context Functions Tensor TensorIndexing
                       TensorOperators)
accrue_forward_headers(ATen/core Generator Reduction Tensor TensorBody grad_mode)
accrue_forward_headers(c10/core Device DeviceType GradMode InferenceMode Scalar ScalarType
                       TensorOptions)
accrue_forward_headers(c10/util ArrayRef BFloat16 Exception Half Optional StringUtil irange)
