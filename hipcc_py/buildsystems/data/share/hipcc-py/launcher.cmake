# Keeps a CMake project's compilers, and puts `hipcc-py launch` in front of their compiles and links:
#
#   cmake -B build -DCMAKE_PROJECT_INCLUDE=PREFIX/share/hipcc-py/launcher.cmake

include_guard(GLOBAL)
get_filename_component(_hipcc_py_launch "${CMAKE_CURRENT_LIST_DIR}/../../bin/hipcc-py-launch" ABSOLUTE)
foreach(_hipcc_py_name CXX_COMPILER HIP_COMPILER)
  list(PREPEND CMAKE_${_hipcc_py_name}_LAUNCHER "${_hipcc_py_launch}") # one that is there, such as ccache, stays
endforeach()
# CMake has a linker launcher for the HIP language only from 4.1 on. This property serves every version.
set_property(GLOBAL PROPERTY RULE_LAUNCH_LINK "\"${_hipcc_py_launch}\"")
