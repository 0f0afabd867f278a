# `cuda_host` builds a copy of the package whose .cu files are compiled by the host compiler against
# the emulation in this folder. It lands in <build>/cuda_host, to be put first on PYTHONPATH.
set(output ${PROJECT_BINARY_DIR}/cuda_host)

add_library(cuda_shim SHARED memory.cpp stream.cpp threads.cpp)
target_include_directories(cuda_shim PUBLIC include)
# Threads switch stacks with _longjmp, which the fortified version forbids.
target_compile_options(cuda_shim PRIVATE -U_FORTIFY_SOURCE)
# Kernels view one buffer as several types, which nvcc allows.
target_compile_options(cuda_shim INTERFACE -Wno-unknown-pragmas -fno-strict-aliasing)
set_target_properties(cuda_shim PROPERTIES CXX_VISIBILITY_PRESET default)

add_library(fake_cublas SHARED cublas.cpp)
target_link_libraries(fake_cublas PRIVATE cuda_shim)
set_target_properties(fake_cublas PROPERTIES
                      CXX_VISIBILITY_PRESET default OUTPUT_NAME cublas SUFFIX .so.13
                      LIBRARY_OUTPUT_DIRECTORY ${output}/nvidia/cu13/lib)

# Wrappers give the sources a C++ suffix without changing how the real build sees them.
foreach(source ${cuda_sources})
  cmake_path(GET source STEM stem)
  file(CONFIGURE OUTPUT ${stem}.cu.cpp CONTENT "#include \"${source}\"\n")
  list(APPEND wrappers ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cu.cpp)
endforeach()
pybind11_add_module(host_module NO_EXTRAS ${wrappers})
# A GPU faults on a misaligned access, and so does this.
target_compile_options(host_module PRIVATE -O1 -fsanitize=alignment -fsanitize-undefined-trap-on-error)
target_link_libraries(host_module PRIVATE ${common_parts} cuda_shim)
set_target_properties(host_module PROPERTIES OUTPUT_NAME _C LIBRARY_OUTPUT_DIRECTORY ${output}/quickgrad)

add_executable(planted_faults planted_faults.cpp)
target_link_libraries(planted_faults PRIVATE cuda_shim)
set_target_properties(planted_faults PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${output})

add_custom_target(cuda_host
                  ${CMAKE_COMMAND} -DFROM=${PROJECT_SOURCE_DIR}/python/quickgrad -DTO=${output}
                  -P ${CMAKE_CURRENT_SOURCE_DIR}/copy_python.cmake
                  DEPENDS host_module fake_cublas planted_faults)
