# find_package(hip): hip::host for code that calls the HIP API, and hip::device for code with kernels.

get_filename_component(_hipcc_py_package "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_hipcc_py_package}/../../../share/hipcc-py/prefix.cmake")

_hipcc_py_setting(HIP_PATH _hipcc_py_hip)
_hipcc_py_setting(HIP_LIB_PATH hip_LIB_INSTALL_DIR)
if(NOT hip_LIB_INSTALL_DIR)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "Cannot find libamdhip64.so. Install it, or set HIP_LIB_PATH.")
  return()
endif()

set(hip_INCLUDE_DIR "${_hipcc_py_hip}/include")
set(hip_INCLUDE_DIRS "${hip_INCLUDE_DIR}")
set(hip_BIN_INSTALL_DIR "${_hipcc_py_prefix}/bin")
set(hip_HIPCC_EXECUTABLE "${hip_BIN_INSTALL_DIR}/hipcc")
set(hip_HIPCONFIG_EXECUTABLE "${hip_BIN_INSTALL_DIR}/hipconfig")
set(hip_LIBRARIES hip::host hip::device)
set(hip_LIBRARY ${hip_LIBRARIES})
foreach(_hipcc_py_name
    INCLUDE_DIR INCLUDE_DIRS LIB_INSTALL_DIR BIN_INSTALL_DIR HIPCC_EXECUTABLE HIPCONFIG_EXECUTABLE LIBRARIES LIBRARY)
  set(HIP_${_hipcc_py_name} "${hip_${_hipcc_py_name}}")
endforeach()
set(HIP_PLATFORM amd)
set(HIP_COMPILER clang)
set(HIP_RUNTIME rocclr)

# AMD's package brings this along, and projects use Threads::Threads without asking for it.
if(CMAKE_C_COMPILER_LOADED OR CMAKE_CXX_COMPILER_LOADED)
  find_package(Threads QUIET)
endif()

if(TARGET hip::device)
  return()
endif()

add_library(hip::amdhip64 UNKNOWN IMPORTED)
set(_hipcc_py_runtime "${hip_LIB_INSTALL_DIR}/libamdhip64.so")
if(NOT EXISTS "${_hipcc_py_runtime}")
  set(_hipcc_py_runtime "${hip_LIB_INSTALL_DIR}/libamdhip64.a")
endif()
if(NOT EXISTS "${_hipcc_py_runtime}") # pip's ROCm has only a name with a version, to which the prefix links
  get_filename_component(_hipcc_py_runtime "${_hipcc_py_prefix}/lib/libamdhip64.so" REALPATH)
endif()
set_target_properties(hip::amdhip64 PROPERTIES
  IMPORTED_LOCATION "${_hipcc_py_runtime}"
  INTERFACE_INCLUDE_DIRECTORIES "${hip_INCLUDE_DIR}")

add_library(hip::host INTERFACE IMPORTED)
set_target_properties(hip::host PROPERTIES
  INTERFACE_COMPILE_DEFINITIONS "__HIP_PLATFORM_HCC__=1;__HIP_PLATFORM_AMD__=1"
  INTERFACE_LINK_LIBRARIES hip::amdhip64)

# The link needs no targets, as hipcc-py reads them from the objects.
_hipcc_py_target_flags(_hipcc_py_flags)
add_library(hip::device INTERFACE IMPORTED)
set_target_properties(hip::device PROPERTIES
  INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-x hip;${_hipcc_py_flags}>"
  INTERFACE_LINK_LIBRARIES hip::host)
if(_hipcc_py_flags) # tells the toolchain file to add no targets of its own
  set_target_properties(hip::device PROPERTIES
    COMPATIBLE_INTERFACE_BOOL HIPCC_PY_TARGETED
    INTERFACE_HIPCC_PY_TARGETED ON)
endif()
