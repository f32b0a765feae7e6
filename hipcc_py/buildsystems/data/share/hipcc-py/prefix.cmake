# What the CMake files of this prefix share.

get_filename_component(_hipcc_py_prefix "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)

# Sets `result` to VERSION, or to a setting that --hipcc-verbose=2 prints. The compiler is asked, once for each
# run of CMake, because variables may give it another toolchain than the prefix's, and a program linked with two
# runtimes dies at start-up.
function(_hipcc_py_setting name result)
  get_property(settings GLOBAL PROPERTY _hipcc_py_settings)
  if(NOT settings)
    execute_process(
      COMMAND "${_hipcc_py_prefix}/bin/hipcc" --hipcc-verbose=2 --short-version
      OUTPUT_VARIABLE settings ERROR_VARIABLE error RESULT_VARIABLE status OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "${_hipcc_py_prefix}/bin/hipcc failed (${status}):\n${error}")
    endif()
    string(REGEX REPLACE "\n([^\n]+)$" "\nVERSION=\\1" settings "\n${settings}")
    set_property(GLOBAL PROPERTY _hipcc_py_settings "${settings}")
  endif()
  string(REGEX MATCH "\n${name}=([^\n]*)" line "${settings}")
  set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

# Sets `result` to the GPU targets that were chosen, under any of the usual names. If there are none, the compiler
# decides as it does outside CMake.
function(_hipcc_py_targets result)
  if(NOT "$ENV{HCC_AMDGPU_TARGET}" STREQUAL "")
    # Kept for the runs of CMake that a build starts, which may lack the variable.
    set(_hipcc_py_environment_targets "$ENV{HCC_AMDGPU_TARGET}" CACHE INTERNAL "")
  endif()
  set(targets "")
  foreach(name GPU_TARGETS AMDGPU_TARGETS CMAKE_HIP_ARCHITECTURES _hipcc_py_environment_targets)
    # Projects give words such as "all" a meaning of their own.
    if(NOT targets AND NOT "${${name}}" MATCHES "^(all|default|OFF|off|FALSE)$")
      string(REGEX MATCHALL "[^,; \t\r\n]+" targets "${${name}}")
      list(FILTER targets EXCLUDE REGEX "^gfx000$")
    endif()
  endforeach()
  set(${result} "${targets}" PARENT_SCOPE)
endfunction()

# Sets `result` to the flags for those targets.
function(_hipcc_py_target_flags result)
  _hipcc_py_targets(flags)
  list(TRANSFORM flags PREPEND --offload-arch=)
  set(${result} "${flags}" PARENT_SCOPE)
endfunction()

# Stops with the cause and the cure if no HIP source could be compiled.
function(_hipcc_py_require_device_libraries)
  _hipcc_py_setting(DEVICE_LIB_PATH libraries)
  set(flags "${CMAKE_HIP_FLAGS} ${CMAKE_CXX_FLAGS} $ENV{HIPFLAGS} $ENV{CXXFLAGS} $ENV{HIPCC_COMPILE_FLAGS_APPEND}")
  if(NOT libraries AND NOT flags MATCHES "nogpulib|device-lib-path")
    message(FATAL_ERROR "Cannot find ROCm's device libraries (ocml.bc). Install them, or set HIP_DEVICE_LIB_PATH.")
  endif()
endfunction()

# Sets `result` to ROCm's own file for a package, or to nothing. Before ROCm 6, Debian's do not load.
function(_hipcc_py_rocm_package name result)
  set(${result} "" PARENT_SCOPE)
  _hipcc_py_setting(VERSION version)
  _hipcc_py_setting(HIP_LIB_PATH folder)
  set(file "${folder}/cmake/${name}/${name}-config.cmake")
  if(version VERSION_GREATER_EQUAL 6 AND EXISTS "${file}")
    set(${result} "${file}" PARENT_SCOPE)
  endif()
endfunction()
