# find_package(hip): hip::host for code that calls the HIP API, and hip::device for code with kernels.

get_filename_component(_hipcc_py_package "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_hipcc_py_package}/../../../share/hipcc-py/prefix.cmake")

_hipcc_py_require_device_libraries()
_hipcc_py_setting(ROCM_PATH _hipcc_py_rocm)
_hipcc_py_setting(HIP_LIB_PATH hip_LIB_INSTALL_DIR)
if(NOT hip_LIB_INSTALL_DIR)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "Cannot find libamdhip64.so. Install it, or set HIP_LIB_PATH.")
  return()
endif()

# Any of the usual names may have chosen the targets. ROCm's package caches them, and must see a change.
_hipcc_py_targets(_hipcc_py_chosen)
if(_hipcc_py_chosen)
  if(NOT GPU_TARGETS)
    set(GPU_TARGETS "${_hipcc_py_chosen}")
  endif()
  if("${GPU_BUILD_TARGETS}" STREQUAL "${_hipcc_py_build_targets}")
    set(GPU_BUILD_TARGETS "${_hipcc_py_chosen}" CACHE STRING "GPU targets to compile for" FORCE)
    set(_hipcc_py_build_targets "${_hipcc_py_chosen}" CACHE INTERNAL "")
  endif()
endif()

# ROCm's own package is loaded wherever it can be, so that all it offers is there.
_hipcc_py_rocm_package(hip _hipcc_py_theirs)
if(_hipcc_py_theirs AND (CMAKE_C_COMPILER_LOADED OR CMAKE_CXX_COMPILER_LOADED))
  find_package(amd_comgr QUIET HINTS "${_hipcc_py_rocm}")
  find_package(hsa-runtime64 QUIET HINTS "${_hipcc_py_rocm}")
endif()
if(_hipcc_py_theirs AND amd_comgr_FOUND AND hsa-runtime64_FOUND)
  include("${_hipcc_py_theirs}")
else()
  include("${_hipcc_py_package}/stand-in.cmake")
endif()

foreach(_hipcc_py_name hip HIP)
  set(${_hipcc_py_name}_BIN_INSTALL_DIR "${_hipcc_py_prefix}/bin")
  set(${_hipcc_py_name}_HIPCC_EXECUTABLE "${_hipcc_py_prefix}/bin/hipcc")
  set(${_hipcc_py_name}_HIPCONFIG_EXECUTABLE "${_hipcc_py_prefix}/bin/hipconfig")
endforeach()
if(GPU_BUILD_TARGETS) # tells the toolchain file to add no targets of its own
  set_target_properties(hip::device PROPERTIES
    COMPATIBLE_INTERFACE_BOOL HIPCC_PY_TARGETED
    INTERFACE_HIPCC_PY_TARGETED ON)
endif()
