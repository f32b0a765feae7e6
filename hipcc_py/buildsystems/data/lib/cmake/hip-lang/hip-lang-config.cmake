# CMake loads this for the HIP language. It is ROCm's own package where that can be loaded.

get_filename_component(_hipcc_py_package "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_hipcc_py_package}/../../../share/hipcc-py/prefix.cmake")
_hipcc_py_require_device_libraries()

# ROCm's makes every link use compiler-rt, which not every clang has.
_hipcc_py_rocm_package(hip-lang _hipcc_py_theirs)
_hipcc_py_setting(BUILTINS_LIBRARY _hipcc_py_builtins)
if(_hipcc_py_theirs AND _hipcc_py_builtins)
  include("${_hipcc_py_theirs}")
  return()
endif()

foreach(_hipcc_py_name amdhip64 host device)
  if(NOT TARGET hip-lang::${_hipcc_py_name})
    add_library(hip-lang::${_hipcc_py_name} INTERFACE IMPORTED)
  endif()
endforeach()
set_target_properties(hip-lang::device PROPERTIES
  INTERFACE_COMPILE_DEFINITIONS "$<$<COMPILE_LANGUAGE:HIP>:__HIP_ROCclr__=1>"
  INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:HIP>:--hip-link>")
set(HIP_COMPILER clang)
set(HIP_RUNTIME rocclr)
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
