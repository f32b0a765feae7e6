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

# With no target, CMake caches the guess that clang made as it was identified, and would name it in every command.
# "off" names none, which leaves the choice to hipcc-py.
function(_hipcc_py_forget_guess)
  get_property(help CACHE CMAKE_HIP_ARCHITECTURES PROPERTY HELPSTRING)
  set(guess "")
  if(CMAKE_HIP_COMPILER_PRODUCED_OUTPUT MATCHES " -target-cpu (gfx[a-z0-9]+) ")
    set(guess "${CMAKE_MATCH_1}")
  elseif(CMAKE_HIP_COMPILER_PRODUCED_OUTPUT MATCHES " -triple amdgpu([0-9]+)\\.([0-9a-f]+)-")
    set(guess "gfx${CMAKE_MATCH_1}${CMAKE_MATCH_2}")
  endif()
  if(help STREQUAL "HIP architectures" AND "$CACHE{CMAKE_HIP_ARCHITECTURES}" STREQUAL "${guess}")
    set_property(CACHE CMAKE_HIP_ARCHITECTURES PROPERTY VALUE off)
  endif()
endfunction()
_hipcc_py_forget_guess()
variable_watch(CMAKE_HIP_COMPILER_LOADED _hipcc_py_forget_guess) # for enable_language(HIP), after project()
