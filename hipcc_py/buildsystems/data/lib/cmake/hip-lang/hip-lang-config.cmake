# CMake loads this for the HIP language. hipcc-py adds the headers and the runtime itself, so the targets are empty.

foreach(_hipcc_py_name amdhip64 host device)
  if(NOT TARGET hip-lang::${_hipcc_py_name})
    add_library(hip-lang::${_hipcc_py_name} INTERFACE IMPORTED)
  endif()
endforeach()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
