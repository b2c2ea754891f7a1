# Checks the direction of every #include: cmake -DROOT=<source tree> -P check.cmake
cmake_minimum_required(VERSION 3.22)

# layer(<name> <regex for its files> <what it may include>...). Every layer may include itself.
# A file belongs to the first layer that matches.
macro(layer name files)
  list(APPEND layers ${name})
  set(files_of_${name} "${files}")
  set(allowed_in_${name} ${name} ${ARGN})
endmacro()

# Adds a layer on top of the runtime's stack.
macro(stack name)
  layer(${name} "^runtime/${name}/" ${below})
  list(APPEND below ${name})
endmacro()

layer(compat "^compat/include/" torch)
# These are compiled on users' machines, away from the tree, and so name their neighbours directly.
layer(compat_shipped "^compat/(suite|tool/standin|accrue_torch)/" compat torch)
layer(dtype "^kernels/include/")
layer(bench_api "^bench/include/" dtype)
layer(public "^runtime/include/" dtype)

layer(torch_api "^torch-api/" dtype public torch)

layer(kernel_api "^kernels/(families/)?[^/]+$" dtype)
layer(functors "^kernels/functors/" dtype kernel_api)
layer(cpu_kernels "^kernels/cpu/" dtype kernel_api functors highway eigen)
layer(cuda_kernels "^kernels/cuda/" dtype kernel_api functors cuda)

layer(support "^runtime/support/" public)
set(below dtype public kernel_api support)
stack(core)
stack(device)
layer(registry "^runtime/backends/registry\\.cpp$" ${below} cpu_backend cuda_backend sim_backend)
layer(cpu_backend "^runtime/backends/cpu/" ${below} cpu_kernels)
layer(sim_backend "^runtime/backends/sim/[^/]+$" ${below} cpu_kernels)
layer(cuda_backend "^runtime/backends/cuda/" ${below} cuda_kernels cuda)
stack(tensor)
layer(raw "^runtime/raw/" ${below})
stack(accumulate)
stack(graph)
stack(ops)
layer(sim_frontend "^runtime/backends/sim/frontend/" ${below})
stack(engine)
stack(serialize)
layer(nn "^runtime/nn/" ${below})
layer(optim "^runtime/optim/" ${below})
layer(mpi "^runtime/mpi/" ${below})
layer(nccl "^runtime/nccl/" ${below} cuda)
layer(train "^runtime/train/" ${below} nn optim)
layer(io "^runtime/io/" ${below} nn optim train)
layer(data "^runtime/data/" ${below})

layer(extension "^examples/extension/" compat torch)
layer(examples "^examples/" dtype public bench_api)

# Of the library, the tools see only the public headers and runtime/support.
set(api dtype public bench_api)
layer(cli_support "^cli/(support/|commands\\.h$)" support)
layer(cli "^cli/[^/]+$" ${api} cli_support)
layer(compat_tool "^compat/tool/" support cli_support compat)
layer(bench_worker "^bench/(own|peers|worker|workloads)/" ${api} torch cuda eigen)
layer(bench_results "^bench/results/" support cli_support)
layer(bench_driver "^bench/(driver|plan)/" ${api} support cli_support compat_tool bench_worker
      bench_results)

layer(highway "^hwy/")
layer(eigen "^(unsupported/)?Eigen/")
layer(cuda "^(cuda|cublas|cub/|thrust/|nccl)")
layer(torch "^(torch|ATen|c10)/")

set(too_slow_for_public_headers iostream sstream fstream filesystem ranges regex)

function(layer_of path result)
  set(${result} "" PARENT_SCOPE)
  foreach(name IN LISTS layers)
    if(path MATCHES "${files_of_${name}}")
      set(${result} ${name} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

function(check_include file own delimiter header)
  string(REGEX REPLACE "^accrue/compat/" "compat/include/accrue/compat/" path "${header}")
  string(REGEX REPLACE "^accrue/dtype\\.h$" "kernels/include/\\0" path "${path}")
  string(REGEX REPLACE "^accrue/bench\\.h$" "bench/include/\\0" path "${path}")
  string(REGEX REPLACE "^accrue/" "runtime/include/accrue/" path "${path}")
  layer_of("${path}" other)
  if(header MATCHES "(^|/)\\.\\.?/" OR (delimiter STREQUAL "\"" AND NOT other AND
     NOT own STREQUAL "compat_shipped"))
    set(fault "write it from the repository root, or as <accrue/...> if it is public")
  elseif(other AND NOT other IN_LIST allowed_in_${own})
    set(fault "layer ${own} may not include ${other}")
  elseif(own MATCHES "^(public|dtype|bench_api)$" AND header IN_LIST too_slow_for_public_headers)
    set(fault "it is too slow to compile for a public header")
  else()
    return()
  endif()
  message(SEND_ERROR " ${file} includes ${header}: ${fault}")
endfunction()

get_filename_component(ROOT "${ROOT}" ABSOLUTE)
file(GLOB_RECURSE sources RELATIVE "${ROOT}" "${ROOT}/kernels/*" "${ROOT}/runtime/*"
     "${ROOT}/cli/*" "${ROOT}/compat/*" "${ROOT}/examples/*" "${ROOT}/bench/*"
     "${ROOT}/torch-api/*")
list(FILTER sources INCLUDE REGEX "\\.(h|inl|cpp|cu|cuh)(\\.in)?$")
list(FILTER sources EXCLUDE REGEX "^compat/build/") # pip leaves copies there.
if(NOT sources)
  message(FATAL_ERROR "no sources under ${ROOT}")
endif()

set(directive "^[ \t]*#[ \t]*include[ \t]*([<\"])([^>\"]+)")
foreach(file IN LISTS sources)
  layer_of("${file}" own)
  if(NOT own)
    message(SEND_ERROR " ${file} is in no layer: add its folder to ${CMAKE_CURRENT_LIST_FILE}")
    continue()
  endif()
  file(STRINGS "${ROOT}/${file}" lines REGEX "${directive}")
  # Only the directives are kept: a bracket in a trailing comment would confuse CMake's lists.
  string(REGEX MATCHALL "include[ \t]*[<\"][^>\"]+" includes "${lines}")
  foreach(include IN LISTS includes)
    string(REGEX MATCH "${directive}" _ "#${include}")
    check_include("${file}" ${own} "${CMAKE_MATCH_1}" "${CMAKE_MATCH_2}")
  endforeach()
endforeach()
