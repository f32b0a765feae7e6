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

# The module forgets these, which leaves a program unable to find the shared libraries of its own build.
set(CMAKE_EXECUTABLE_RUNTIME_HIP_FLAG "-Wl,-rpath,")
set(CMAKE_EXECUTABLE_RUNTIME_HIP_FLAG_SEP ":")

# The module knows nothing of targets. Its cache entry is made here, as making it would drop the variable.
set(HIP_CLANG_FLAGS "" CACHE STRING "Semicolon delimited flags for CLANG")
if(NOT HIP_CLANG_FLAGS MATCHES "--offload-arch")
  _hipcc_py_target_flags(_hipcc_py_flags)
  list(APPEND HIP_CLANG_FLAGS ${_hipcc_py_flags})
endif()

# hip_add_executable links as the HIP language, for which CMake insists on GPU targets. hipcc-py needs none to link.
function(_hipcc_py_excuse_links directory)
  get_directory_property(targets DIRECTORY "${directory}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(language TARGET ${target} PROPERTY LINKER_LANGUAGE)
    get_property(architectures TARGET ${target} PROPERTY HIP_ARCHITECTURES)
    if(language STREQUAL "HIP" AND NOT architectures)
      set_property(TARGET ${target} PROPERTY HIP_ARCHITECTURES OFF)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY "${directory}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    _hipcc_py_excuse_links("${child}")
  endforeach()
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _hipcc_py_excuse_links "${CMAKE_SOURCE_DIR}")
