# Checks the kernels' PTX for the instructions that make them fast: cmake -DOBJECTS=<list> -P ...
# Spills are ptxas's to find: a build with ACCRUE_WERROR fails on one.
cmake_minimum_required(VERSION 3.22)

# expect(<file> <kernel> <how many> <pattern>) for the order of a kernel's 128-bit accesses, as `ld`
# and `st`, and of its `cp`, `ldmatrix` and `mma`. No kernel may have an atomic.
function(expect file name least pattern)
  set(objects ${OBJECTS})
  list(FILTER objects INCLUDE REGEX "${file}")
  file(STRINGS "${objects}" atomics REGEX "^[ \t]*(@[^ ]+ )?(atom|red)\\.")
  if(atomics)
    message(SEND_ERROR "${objects} has atomics: ${atomics}")
  endif()
  set(wide "(ld|st)\\.global[.a-z]*\\.(v4\\..32|v2\\..64)")
  file(STRINGS "${objects}" lines REGEX "\\.entry |${wide}|cp\\.async\\.cg|ldmatrix\\.|mma\\.sync")
  string(REGEX MATCHALL "entry [_A-Za-z0-9]+|(ld|st)\\.global|cp\\.async|ldmatrix\\.|mma\\."
         marks "${lines}")
  list(JOIN marks "" marks)
  string(REPLACE "entry " ";" kernels "${marks}")
  list(FILTER kernels INCLUDE REGEX "${name}")
  list(LENGTH kernels count)
  if(count LESS least)
    message(SEND_ERROR "Only ${count} of ${least} ${name} were found in the PTX of ${objects}")
  endif()
  foreach(kernel IN LISTS kernels)
    if(NOT kernel MATCHES "${pattern}")
      string(SUBSTRING "${kernel}" 0 400 kernel)
      message(SEND_ERROR "Expected ${pattern} in ${kernel}")
    endif()
  endforeach()
endfunction()

set(ld "ld\\.global")
set(st "st\\.global")
expect(/accumulate\\.cu accumulate_kernel 32 "${ld}.*${ld}.*${st}")
expect(/maps\\.cu map_kernel 80 "${ld}.*${st}|IsFiniteEl") # An integer is finite without being read.
expect(/rows\\.cu "rows_kernel|columns_kernel|rotary_kernel" 16 "${ld}")
expect(/rows\\.cu "Softmax.*Grad|7Softmax|LayerNorm|NormInputGrad|rotary_kernel" 12 "${ld}.*${st}")
expect(/reductions\\.cu columns_kernel 2 "${ld}.*${st}")
expect(/lists\\.cu list_kernel 15 "${ld}")
expect(/lists\\.cu "Update|Rescale" 9 "${ld}.*${st}")
expect(tensor_cores/attention\\.cu "attention_kernel|grad_kernel" 24 "cp\\..*ldmatrix\\..*mma\\.")
expect(tensor_cores/head\\.cu "head_kernel|head_grad_kernel" 4 "cp\\..*ldmatrix\\..*mma\\.")
