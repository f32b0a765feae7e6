# Builds a CMake project with hipcc-py:
#
#   cmake -B build --toolchain PREFIX/share/hipcc-py/toolchain.cmake -DGPU_TARGETS=gfx90a
#
# hipcc-py compiles C++ too, unless CMAKE_CXX_COMPILER names another compiler.

include("${CMAKE_CURRENT_LIST_DIR}/hip-only.cmake")

if(NOT CMAKE_CXX_COMPILER)
  set(CMAKE_CXX_COMPILER "${_hipcc_py_prefix}/bin/hipcc")
endif()
string(REGEX MATCH "(^|/)hipcc(-py)?$" _hipcc_py_compiles_cxx "${CMAKE_CXX_COMPILER}")
if(_hipcc_py_compiles_cxx AND NOT DEFINED CMAKE_CXX_SCAN_FOR_MODULES)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # clang-scan-deps would read HIP sources without hipcc's flags
endif()
if(_hipcc_py_in_try_compile OR NOT _hipcc_py_compiles_cxx)
  return()
endif()

# hipcc compiles all C++ as HIP, so a target that hip::device does not give GPU targets follows its HIP_ARCHITECTURES.
set(_hipcc_py_own "$<TARGET_PROPERTY:HIP_ARCHITECTURES>")
set(_hipcc_py_targeted "$<BOOL:$<TARGET_PROPERTY:HIPCC_PY_TARGETED>>")
set(_hipcc_py_needed "$<COMPILE_LANGUAGE:CXX>,$<BOOL:${_hipcc_py_own}>,$<NOT:${_hipcc_py_targeted}>")
add_compile_options("$<$<AND:${_hipcc_py_needed}>:--offload-arch=$<JOIN:${_hipcc_py_own},$<COMMA>>>")

# Clang's tools do not know that either, so the command line says it.
if(NOT "$ENV{HIP_COMPILE_CXX_AS_HIP}" STREQUAL "0")
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:SHELL:-xhip ${_hipcc_py_tool_flags}>")
  if(NOT CMAKE_USER_MAKE_RULES_OVERRIDE_CXX)
    set(CMAKE_USER_MAKE_RULES_OVERRIDE_CXX "${CMAKE_CURRENT_LIST_DIR}/header-rules.cmake")
  endif()
endif()

if(CMAKE_HIP_COMPILER_AR)
  set(CMAKE_CXX_COMPILER_AR "${CMAKE_HIP_COMPILER_AR}" CACHE FILEPATH "LLVM's ar")
  set(CMAKE_CXX_COMPILER_RANLIB "${CMAKE_HIP_COMPILER_RANLIB}" CACHE FILEPATH "LLVM's ranlib")
endif()
