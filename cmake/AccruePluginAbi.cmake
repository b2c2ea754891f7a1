# accrue_plugin_abi(<source tree> <number variable> <files variable>)
#
# The ABI number of libaccrue_cuda.so is a digest of all that it and the runtime must agree on: its
# entry point, the Error that it throws, the contracts of the kernels, and every header of ours that
# those include. Comments count, because they give the order and meaning of operands.
function(accrue_plugin_abi root number files)
  file(GLOB pending "${root}/kernels/families/*.h" "${root}/kernels/functors/*")
  list(APPEND pending "${root}/kernels/op.h" "${root}/runtime/backends/cuda/plugin.h"
       "${root}/runtime/include/accrue/error.h")
  set(contract "")
  set(digests "")
  while(pending)
    list(POP_FRONT pending file)
    if(file IN_LIST contract)
      continue()
    endif()
    list(APPEND contract "${file}")
    file(READ "${file}" text)
    string(SHA256 digests "${digests}${text}")
    string(REGEX MATCHALL "#include [<\"][^>\"]+" includes "${text}")
    list(TRANSFORM includes REPLACE "#include ." "")
    foreach(header IN LISTS includes)
      foreach(folder IN ITEMS "${root}" "${root}/kernels/include" "${root}/runtime/include")
        if(EXISTS "${folder}/${header}")
          list(APPEND pending "${folder}/${header}")
        endif()
      endforeach()
    endforeach()
  endwhile()
  string(SUBSTRING "${digests}" 0 16 digest)
  set(${number} ${digest} PARENT_SCOPE)
  set(${files} "${contract}" PARENT_SCOPE)
endfunction()

# Writes a header that puts the number in the name of the entry point, and keeps it up to date.
function(accrue_write_plugin_abi header)
  accrue_plugin_abi("${PROJECT_SOURCE_DIR}" number contract)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${contract})
  file(CONFIGURE OUTPUT "${header}" CONTENT [[
#define ACCRUE_CUDA_ENTRY accrue_cuda_open_@number@
#define ACCRUE_CUDA_ENTRY_NAME "accrue_cuda_open_@number@"
]] @ONLY)
endfunction()
