# Builds a CMake project's HIP language with hipcc-py, and leaves C and C++ to the system's compilers:
#
#   cmake -B build --toolchain PREFIX/share/hipcc-py/hip-only.cmake -DGPU_TARGETS=gfx90a

include("${CMAKE_CURRENT_LIST_DIR}/prefix.cmake")

# CMake refuses a HIP compiler with "hipcc" anywhere in its path, but looks only at the value as given. So this is a
# bare name, and it stays out of the cache, where CMake would store the whole path and refuse it later.
set(CMAKE_HIP_COMPILER hippy++)
list(PREPEND CMAKE_PROGRAM_PATH "${_hipcc_py_prefix}/bin")
set(CMAKE_HIP_PLATFORM amd)
set(CMAKE_HIP_COMPILER_ROCM_ROOT "${_hipcc_py_prefix}")

set(hip_DIR "${_hipcc_py_prefix}/lib/cmake/hip" CACHE PATH "The folder of hip-config.cmake")
set(HIP_DIR "${hip_DIR}" CACHE PATH "The folder of hip-config.cmake")
list(APPEND CMAKE_MODULE_PATH "${_hipcc_py_prefix}/lib/cmake/hip")

get_property(_hipcc_py_in_try_compile GLOBAL PROPERTY IN_TRY_COMPILE)
if(_hipcc_py_in_try_compile)
  return()
endif()

_hipcc_py_require_device_libraries()
_hipcc_py_targets(_hipcc_py_chosen)
# CMake caches "off" if the first run has no target, as hipcc-py tells it to. A later run may have one.
if(_hipcc_py_chosen AND (NOT DEFINED CMAKE_HIP_ARCHITECTURES OR CMAKE_HIP_ARCHITECTURES STREQUAL "off"))
  set(CMAKE_HIP_ARCHITECTURES "${_hipcc_py_chosen}")
endif()

# Other packages, such as rocprim, come from ROCm itself, so that programs do not depend on the prefix.
_hipcc_py_setting(ROCM_PATH _hipcc_py_rocm)
list(APPEND CMAKE_SYSTEM_PREFIX_PATH "${_hipcc_py_rocm}")

# CMake looks for these beside the compiler, and needs them for link-time optimisation.
_hipcc_py_setting(HIP_CLANG_PATH _hipcc_py_llvm)
if(EXISTS "${_hipcc_py_llvm}/llvm-ar" AND EXISTS "${_hipcc_py_llvm}/llvm-ranlib")
  set(CMAKE_HIP_COMPILER_AR "${_hipcc_py_llvm}/llvm-ar" CACHE FILEPATH "LLVM's ar")
  set(CMAKE_HIP_COMPILER_RANLIB "${_hipcc_py_llvm}/llvm-ranlib" CACHE FILEPATH "LLVM's ranlib")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/find-hip-hints.cmake")

# Tells clangd and clang-tidy, which read compile_commands.json, where this ROCm is.
_hipcc_py_setting(CLANG_TOOL_FLAGS _hipcc_py_tool_flags)
add_compile_options("$<$<COMPILE_LANGUAGE:HIP>:SHELL:${_hipcc_py_tool_flags}>")
