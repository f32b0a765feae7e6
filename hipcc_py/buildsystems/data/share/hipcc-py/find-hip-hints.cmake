# Points AMD's FindHIP module at this prefix, whichever copy of the module a project loads.

include("${CMAKE_CURRENT_LIST_DIR}/prefix.cmake")

set(HIP_ROOT_DIR "${_hipcc_py_prefix}" CACHE PATH "HIP installed location")
set(HIP_HIPCC_EXECUTABLE "${_hipcc_py_prefix}/bin/hipcc" CACHE FILEPATH "hipcc")
set(HIP_HIPCONFIG_EXECUTABLE "${_hipcc_py_prefix}/bin/hipconfig" CACHE FILEPATH "hipconfig")

# The module pastes these two into a shell command, and the second into a CMake string too. Backslashes suit both.
set(_hipcc_py_special "([][ '\"()&<>|*?#])")
string(REGEX REPLACE "${_hipcc_py_special}" "\\\\\\1"
  HIP_HIPCC_CMAKE_LINKER_HELPER "${_hipcc_py_prefix}/bin/hipcc_cmake_linker_helper")
if(NOT HIP_CLANG_PATH)
  _hipcc_py_setting(HIP_CLANG_PATH HIP_CLANG_PATH)
  string(REGEX REPLACE "${_hipcc_py_special}" "\\\\\\1" HIP_CLANG_PATH "${HIP_CLANG_PATH}")
endif()

# The module knows nothing of targets. Its cache entry is made here, as making it would drop the variable.
set(HIP_CLANG_FLAGS "" CACHE STRING "Semicolon delimited flags for CLANG")
if(NOT HIP_CLANG_FLAGS MATCHES "--offload-arch")
  _hipcc_py_target_flags(_hipcc_py_flags)
  list(APPEND HIP_CLANG_FLAGS ${_hipcc_py_flags})
endif()
