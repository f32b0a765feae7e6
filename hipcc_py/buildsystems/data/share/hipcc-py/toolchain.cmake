# Builds a CMake project with hipcc-py:
#
#   cmake -B build --toolchain PREFIX/share/hipcc-py/toolchain.cmake -DGPU_TARGETS=gfx90a
#
# hipcc-py compiles C++ too, unless CMAKE_CXX_COMPILER names another compiler.

include("${CMAKE_CURRENT_LIST_DIR}/prefix.cmake")

# CMake refuses a HIP compiler with "hipcc" anywhere in its path, but looks only at the value as given. So this is a
# bare name, and it stays out of the cache, where CMake would store the whole path and refuse it later.
set(CMAKE_HIP_COMPILER hippy++)
list(PREPEND CMAKE_PROGRAM_PATH "${_hipcc_py_prefix}/bin")
set(CMAKE_HIP_PLATFORM amd)
set(CMAKE_HIP_COMPILER_ROCM_ROOT "${_hipcc_py_prefix}")

if(NOT CMAKE_CXX_COMPILER)
  set(CMAKE_CXX_COMPILER "${_hipcc_py_prefix}/bin/hipcc")
endif()
string(REGEX MATCH "(^|/)hipcc(-py)?$" _hipcc_py_compiles_cxx "${CMAKE_CXX_COMPILER}")
if(_hipcc_py_compiles_cxx AND NOT DEFINED CMAKE_CXX_SCAN_FOR_MODULES)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # clang-scan-deps would read HIP sources without hipcc's flags
endif()

set(hip_DIR "${_hipcc_py_prefix}/lib/cmake/hip" CACHE PATH "The folder of hip-config.cmake")
set(HIP_DIR "${hip_DIR}" CACHE PATH "The folder of hip-config.cmake")
list(APPEND CMAKE_MODULE_PATH "${_hipcc_py_prefix}/lib/cmake/hip")

get_property(_hipcc_py_in_try_compile GLOBAL PROPERTY IN_TRY_COMPILE)
if(_hipcc_py_in_try_compile)
  return()
endif()

_hipcc_py_targets(_hipcc_py_chosen)
if(_hipcc_py_chosen AND NOT DEFINED CMAKE_HIP_ARCHITECTURES)
  set(CMAKE_HIP_ARCHITECTURES "${_hipcc_py_chosen}")
endif()

# hipcc compiles all C++ as HIP, so a target that hip::device does not give GPU targets follows its HIP_ARCHITECTURES.
if(_hipcc_py_compiles_cxx)
  set(_hipcc_py_own "$<TARGET_PROPERTY:HIP_ARCHITECTURES>")
  set(_hipcc_py_targeted "$<BOOL:$<TARGET_PROPERTY:HIPCC_PY_TARGETED>>")
  set(_hipcc_py_needed "$<COMPILE_LANGUAGE:CXX>,$<BOOL:${_hipcc_py_own}>,$<NOT:${_hipcc_py_targeted}>")
  add_compile_options("$<$<AND:${_hipcc_py_needed}>:--offload-arch=$<JOIN:${_hipcc_py_own},$<COMMA>>>")
endif()

# Other packages, such as rocprim, come from ROCm itself, so that programs do not depend on the prefix.
_hipcc_py_setting(ROCM_PATH _hipcc_py_rocm)
list(APPEND CMAKE_SYSTEM_PREFIX_PATH "${_hipcc_py_rocm}")

# CMake looks for these beside the compiler, and needs them for link-time optimisation.
_hipcc_py_setting(HIP_CLANG_PATH _hipcc_py_llvm)
if(EXISTS "${_hipcc_py_llvm}/llvm-ar" AND EXISTS "${_hipcc_py_llvm}/llvm-ranlib")
  set(CMAKE_HIP_COMPILER_AR "${_hipcc_py_llvm}/llvm-ar" CACHE FILEPATH "LLVM's ar")
  set(CMAKE_HIP_COMPILER_RANLIB "${_hipcc_py_llvm}/llvm-ranlib" CACHE FILEPATH "LLVM's ranlib")
  if(_hipcc_py_compiles_cxx)
    set(CMAKE_CXX_COMPILER_AR "${CMAKE_HIP_COMPILER_AR}" CACHE FILEPATH "LLVM's ar")
    set(CMAKE_CXX_COMPILER_RANLIB "${CMAKE_HIP_COMPILER_RANLIB}" CACHE FILEPATH "LLVM's ranlib")
  endif()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/find-hip-hints.cmake")
