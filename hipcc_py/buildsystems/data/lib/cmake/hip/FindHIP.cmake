# AMD's FindHIP module, for hip_add_library and hip_add_executable, pointed at this prefix.

get_filename_component(_hipcc_py_package "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_hipcc_py_package}/../../../share/hipcc-py/find-hip-hints.cmake")

# Without a module on the path, find_package(HIP) finds the package, and many projects count on its targets.
include("${_hipcc_py_package}/hip-config.cmake")

# AMD's module fails unless C++ is enabled.
if(CMAKE_CXX_COMPILER_LOADED AND EXISTS "${_hipcc_py_prefix}/share/hipcc-py/rocm-modules/FindHIP.cmake")
  include("${_hipcc_py_prefix}/share/hipcc-py/rocm-modules/FindHIP.cmake")
else()
  _hipcc_py_setting(VERSION HIP_VERSION)
  string(REGEX MATCHALL "[0-9]+" _hipcc_py_numbers "${HIP_VERSION}")
  list(POP_FRONT _hipcc_py_numbers HIP_VERSION_MAJOR HIP_VERSION_MINOR HIP_VERSION_PATCH)
  include(FindPackageHandleStandardArgs)
  find_package_handle_standard_args(HIP REQUIRED_VARS HIP_ROOT_DIR VERSION_VAR HIP_VERSION)
endif()
