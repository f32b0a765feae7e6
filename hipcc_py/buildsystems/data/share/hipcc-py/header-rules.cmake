# target_precompile_headers: hipcc-py precompiles the header itself, once for each pass, so commands only name it.
# Clang's tools can then read every command too. CMake's own file becomes an object that nothing uses.

set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include -Xclang <PCH_HEADER>)
set(CMAKE_CXX_COMPILE_OPTIONS_CREATE_PCH ${CMAKE_CXX_COMPILE_OPTIONS_USE_PCH} --cuda-host-only -Qunused-arguments)
set(CMAKE_CXX_COMPILE_OPTIONS_INSTANTIATE_TEMPLATES_PCH "")
set(CMAKE_CXX_COMPILE_OPTIONS_INVALID_PCH "")
