# What ROCm's hip package offers, for an installation whose own is absent or does not load.

_hipcc_py_setting(HIP_PATH HIP_PACKAGE_PREFIX_DIR)
set(hip_INCLUDE_DIR "${HIP_PACKAGE_PREFIX_DIR}/include")
set(hip_INCLUDE_DIRS "${hip_INCLUDE_DIR}")
set(hip_LIBRARIES hip::host hip::device)
set(hip_LIBRARY ${hip_LIBRARIES})
foreach(_hipcc_py_name INCLUDE_DIR INCLUDE_DIRS LIB_INSTALL_DIR LIBRARIES LIBRARY)
  set(HIP_${_hipcc_py_name} "${hip_${_hipcc_py_name}}")
endforeach()
set(HIP_PLATFORM amd)
set(HIP_COMPILER clang)
set(HIP_RUNTIME rocclr)
set(HIP_CLANG_ROOT "${_hipcc_py_prefix}/llvm")
if(NOT DEFINED ROCM_PATH)
  set(ROCM_PATH "${_hipcc_py_rocm}")
endif()
if(NOT HIP_CXX_COMPILER)
  set(HIP_CXX_COMPILER "${CMAKE_CXX_COMPILER}")
endif()
if(NOT DEFINED HIP_CLANG_NUM_PARALLEL_JOBS)
  set(HIP_CLANG_NUM_PARALLEL_JOBS 1)
endif()

function(hip_add_interface_compile_flags target)
  list(JOIN ARGN " " flags)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:SHELL:${flags}>")
endfunction()

function(hip_add_interface_link_flags target)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES "$<$<LINK_LANGUAGE:CXX>:${ARGN}>")
endfunction()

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
  INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1
  INTERFACE_LINK_LIBRARIES hip::amdhip64)
_hipcc_py_setting(VERSION _hipcc_py_version)
if(_hipcc_py_version VERSION_LESS 6)
  set_property(TARGET hip::host APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_HCC__=1)
endif()

# The link needs no targets, as hipcc-py reads them from the objects.
add_library(hip::device INTERFACE IMPORTED)
set_target_properties(hip::device PROPERTIES INTERFACE_LINK_LIBRARIES hip::host)
list(TRANSFORM GPU_BUILD_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE _hipcc_py_flags)
hip_add_interface_compile_flags(hip::device -x hip ${_hipcc_py_flags})
if(CMAKE_CXX_COMPILER MATCHES "clang[^/]*$")
  hip_add_interface_link_flags(hip::device --hip-link)
endif()
