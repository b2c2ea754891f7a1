include(CheckCXXSourceCompiles)
check_cxx_source_compiles([[
  #include <string>
  static_assert(_GLIBCXX_USE_CXX11_ABI);
  int main() {}
]] ACCRUE_HAS_CXX11_ABI)
if(ACCRUE_HAS_CXX11_ABI)
  set(ACCRUE_CXX11_ABI 1)
else()
  set(ACCRUE_CXX11_ABI 0)
endif()
configure_file(include/accrue/detail/config.h.in include/accrue/detail/config.h @ONLY)

include("${PROJECT_SOURCE_DIR}/cmake/AccruePluginAbi.cmake")
accrue_write_plugin_abi(include/accrue/detail/plugin_abi.inc)

add_library(accrue
  accumulate/contribution.cpp
  accumulate/gradient_list.cpp
  accumulate/joined_products.cpp
  accumulate/leaf_sum.cpp
  accumulate/leaf_sum_ordered.cpp
  accumulate/leaf_sum_settings.cpp
  accumulate/ordered_sum.cpp
  accumulate/packed_weights.cpp
  accumulate/sum_batch.cpp
  accumulate/sum_set.cpp
  accumulate/sum_set_addresses.cpp
  backends/cpu/cpu.cpp
  backends/cuda/loader.cpp
  backends/registry.cpp
  backends/sim/checker.cpp
  backends/sim/environment.cpp
  backends/sim/frontend/explore.cpp
  backends/sim/frontend/user_kernels.cpp
  backends/sim/graphs.cpp
  backends/sim/machine.cpp
  backends/sim/memory.cpp
  backends/sim/places.cpp
  backends/sim/report.cpp
  backends/sim/scheduler.cpp
  backends/sim/shadow.cpp
  backends/sim/simulator.cpp
  backends/sim/symbols.cpp
  core/check.cpp
  core/intern.cpp
  core/lasting.cpp
  core/mutex.cpp
  core/paths.cpp
  core/pool.cpp
  core/shape.cpp
  core/stack.cpp
  core/text.cpp
  core/values.cpp
  data/datasets.cpp
  data/prefetcher.cpp
  data/sampler_state.cpp
  data/samplers.cpp
  data/stack.cpp
  data/workers.cpp
  device/block_pool.cpp
  device/caching_allocator.cpp
  device/capture.cpp
  device/cuda.cpp
  device/current.cpp
  device/device.cpp
  device/device_memory.cpp
  device/dispatch.cpp
  device/host_memory.cpp
  device/platform.cpp
  device/stream.cpp
  device/trace_log.cpp
  engine/accumulate_grad.cpp
  engine/at_source.cpp
  engine/checkpoint.cpp
  engine/dot.cpp
  engine/entry_points.cpp
  engine/gradcheck.cpp
  engine/input_buffer.cpp
  engine/pass.cpp
  engine/sample_order.cpp
  engine/spot_check.cpp
  engine/stream_join.cpp
  engine/stream_rules.cpp
  engine/switches.cpp
  engine/task_graph.cpp
  engine/trace.cpp
  engine/trace_json.cpp
  engine/validate.cpp
  graph/formula_node.cpp
  graph/grad_state.cpp
  graph/hooks.cpp
  graph/in_place.cpp
  graph/node.cpp
  graph/saved_data.cpp
  graph/saved_tensor.cpp
  graph/statistics_scope.cpp
  io/archive.cpp
  io/archive_file.cpp
  io/checkpoint.cpp
  io/dlpack.cpp
  io/header.cpp
  io/load_weights.cpp
  io/model_files.cpp
  io/optimizer_state.cpp
  io/safetensors.cpp
  io/safetensors_file.cpp
  io/weights.cpp
  io/window_state.cpp
  nn/attention.cpp
  nn/clone.cpp
  nn/containers.cpp
  nn/convolution.cpp
  nn/functional.cpp
  nn/init.cpp
  nn/layers.cpp
  nn/module.cpp
  nn/module_archive.cpp
  nn/normalization.cpp
  nn/packed_sequence.cpp
  nn/parameter_vector.cpp
  nn/pooling.cpp
  nn/recurrent.cpp
  nn/recurrent_cells.cpp
  nn/upsampling.cpp
  ops/activations.cpp
  ops/arithmetic.cpp
  ops/arrange.cpp
  ops/assign.cpp
  ops/attention.cpp
  ops/blends.cpp
  ops/channel_norm.cpp
  ops/class_loss.cpp
  ops/closeness.cpp
  ops/comparison.cpp
  ops/composites.cpp
  ops/convolution.cpp
  ops/convolver.cpp
  ops/copies.cpp
  ops/counting.cpp
  ops/custom.cpp
  ops/diagonals.cpp
  ops/differentiate.cpp
  ops/distributions.cpp
  ops/division.cpp
  ops/einsum.cpp
  ops/elementary.cpp
  ops/elements.cpp
  ops/factories.cpp
  ops/gather_scatter.cpp
  ops/in_place.cpp
  ops/indexing.cpp
  ops/join.cpp
  ops/layer_norm.cpp
  ops/limits.cpp
  ops/linear_cross_entropy.cpp
  ops/literal.cpp
  ops/losses.cpp
  ops/matmul.cpp
  ops/mse_loss.cpp
  ops/multinomial.cpp
  ops/norm.cpp
  ops/pad.cpp
  ops/pooling.cpp
  ops/print.cpp
  ops/products.cpp
  ops/recurrent.cpp
  ops/reduced_dims.cpp
  ops/require.cpp
  ops/rotary.cpp
  ops/sampling.cpp
  ops/scan.cpp
  ops/search.cpp
  ops/sequences.cpp
  ops/softmax.cpp
  ops/sort.cpp
  ops/sparse.cpp
  ops/statistics.cpp
  ops/sum.cpp
  ops/sum_to_size.cpp
  ops/tensor_index.cpp
  ops/unary.cpp
  ops/upsampling.cpp
  ops/view_history.cpp
  ops/views.cpp
  optim/composed.cpp
  optim/fields.cpp
  optim/fused.cpp
  optim/lbfgs.cpp
  optim/line_search.cpp
  optim/master_copy.cpp
  optim/optimizer.cpp
  optim/optimizer_archive.cpp
  optim/schedulers.cpp
  optim/stepper.cpp
  raw/accumulate.cpp
  raw/kernels.cpp
  serialize/archives.cpp
  support/files.cpp
  support/spawn.cpp
  support/text.cpp
  tensor/accessors.cpp
  tensor/captured_memory.cpp
  tensor/copy.cpp
  tensor/generator.cpp
  tensor/launch.cpp
  tensor/list_overlap.cpp
  tensor/pointwise.cpp
  tensor/random.cpp
  tensor/slices.cpp
  tensor/snapshot.cpp
  tensor/storage.cpp
  tensor/stream_use.cpp
  tensor/tensor_impl.cpp
  train/accumulator.cpp
  train/agreement.cpp
  train/backward_batch.cpp
  train/broadcast.cpp
  train/captured_micro_batch.cpp
  train/check.cpp
  train/clip.cpp
  train/loss_sum.cpp
  train/rank_sums.cpp
  train/window.cpp
  $<TARGET_OBJECTS:accrue_kernels>
)
add_library(accrue::accrue ALIAS accrue)
accrue_configure_target(accrue)
accrue_hide_symbols(accrue)
target_include_directories(accrue PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/bench/include>"
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/kernels/include>"
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>")
target_compile_options(accrue PRIVATE -fno-semantic-interposition -ffunction-sections)
target_link_libraries(accrue PRIVATE hwy::hwy Threads::Threads ${CMAKE_DL_LIBS})
# Only their headers are used, so the installed library does not depend on these.
target_include_directories(accrue SYSTEM PRIVATE
  "$<TARGET_PROPERTY:dlpack::dlpack,INTERFACE_INCLUDE_DIRECTORIES>"
  "$<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>")
if(OpenMP_CXX_FOUND)
  target_link_libraries(accrue PRIVATE ${OpenMP_CXX_LIBRARIES})
endif()

# A program links a whole group or none of it, so what few programs call has a group of its own.
accrue_unity_build(accrue
  extras "^engine/(checkpoint|dot|gradcheck|spot|trace)|attention|closeness|print|dlpack|^train/check"
  data "^data/"
  normalization "^(ops/channel_norm|nn/normalization)"
  pooling "^(ops|nn)/pooling"
  upsampling "^(ops|nn)/upsampling"
  convolution "^(ops|nn)/convol"
  indexing "^ops/(counting|elements|gather_scatter|multinomial|scan|sort|tensor_index)\\.cpp"
  recurrent "recurrent|packed_sequence"
  published "^io/(load_weights|model_files)"
  saving "^io/archive_file"
  archives "^serialize/|_archive|^optim/fields"
  optimizers "^optim/(composed|lbfgs|line_search|schedulers)|parameter_vector"
  pointwise "^ops/(activations|assign|blends|distributions|division|elementary|limits|losses|require)"
  arrange "^ops/(arrange|diagonals|einsum|pad|products|statistics)"
  raw "^raw/|^backends/sim/frontend/"
  sim "^backends/sim/"
  device "^(support|core|device|backends)/"
  autograd "^(tensor|accumulate|graph|engine)/"
  ops "^ops/"
  nn "^(nn|optim)/"
  train "^train/"
  io "^io/")

if(ACCRUE_HAS_CUDA)
  add_subdirectory(backends/cuda)
endif()
if(MPI_CXX_FOUND)
  add_subdirectory(mpi)
endif()
if(NCCL_FOUND)
  add_subdirectory(nccl)
endif()
