# Edits a copy of the sources, and watches the plug-in's ABI number. CMakeLists.txt gives the paths.
cmake_minimum_required(VERSION 3.22)
include("${ROOT}/cmake/AccruePluginAbi.cmake")

file(REMOVE_RECURSE "${COPY}")
file(COPY "${ROOT}/kernels" "${ROOT}/runtime" DESTINATION "${COPY}" NO_SOURCE_PERMISSIONS)
accrue_plugin_abi("${ROOT}" original files)
accrue_plugin_abi("${COPY}" number files)
if(NOT number STREQUAL original)
  message(SEND_ERROR "The number depends on where the sources are: ${original} and ${number}")
endif()

# expect(<changed|kept> <file>...) adds a line to each file in turn.
function(expect wanted)
  foreach(file IN LISTS ARGN)
    if(NOT EXISTS "${ROOT}/${file}")
      message(SEND_ERROR "There is no ${file}")
    endif()
    accrue_plugin_abi("${COPY}" before files)
    file(APPEND "${COPY}/${file}" "struct Added {};\n")
    accrue_plugin_abi("${COPY}" after files)
    set(outcome changed)
    if(after STREQUAL before)
      set(outcome kept)
    endif()
    if(NOT outcome STREQUAL wanted)
      message(SEND_ERROR "Editing ${file} ${outcome} the number")
    endif()
  endforeach()
endfunction()

expect(changed kernels/api.h kernels/op.h kernels/families/gemm.h kernels/families/optimizers.h
       kernels/functors/activation.inl kernels/include/accrue/dtype.h runtime/device/backend.h
       runtime/backends/cuda/plugin.h runtime/include/accrue/device.h
       runtime/include/accrue/error.h runtime/include/accrue/stream.h)
expect(kept kernels/cpu/maps.cpp kernels/cuda/rows.cu runtime/include/accrue/ops.h)
file(REMOVE_RECURSE "${COPY}")
