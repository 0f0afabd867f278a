cmake_minimum_required(VERSION 3.26...4.1)
project(quickgrad LANGUAGES CXX)

option(QUICKGRAD_WERROR "Treat compiler warnings as errors" OFF)
set(QUICKGRAD_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if nvcc is found")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3.0 CONFIG REQUIRED)
find_package(Threads REQUIRED)

include_directories(csrc)
# Integer tensors wrap on overflow.
set(host_options -Wall -Wextra -fwrapv $<$<BOOL:${QUICKGRAD_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${host_options}>")

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
file(GLOB library_sources CONFIGURE_DEPENDS
     csrc/core/*.cpp csrc/kernels/*.cpp csrc/cpu/*.cpp csrc/autograd/*.cpp csrc/ops/*.cpp)
file(GLOB isa_sources CONFIGURE_DEPENDS csrc/cpu/isa/*.cpp)

file(GLOB cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cu)

# Everything but the GPU back end.
add_library(common OBJECT ${library_sources} ${binding_sources})
target_compile_options(common PRIVATE -O2)
target_link_libraries(common PRIVATE pybind11::module)
set(common_parts common Threads::Threads ${CMAKE_DL_LIBS})

# The kernels are built once for each instruction set, in a namespace of its name.
function(add_instruction_set name)
  add_library(${name} OBJECT ${isa_sources})
  target_compile_definitions(${name} PRIVATE QG_ISA=${name})
  # These let loops vectorise; unlike -ffast-math they keep NaN, infinity and the order of sums.
  target_compile_options(${name} PRIVATE -ffp-contract=fast -fno-math-errno -fno-trapping-math ${ARGN})
  set(common_parts ${common_parts} ${name} PARENT_SCOPE)
endfunction()

add_instruction_set(simd128)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  set_property(SOURCE csrc/cpu/instruction_sets.cpp PROPERTY COMPILE_DEFINITIONS QG_X86_KERNELS)
endif()

include(cmake/cuda.cmake)
pybind11_add_module(_C NO_EXTRAS ${gpu_sources})
target_link_libraries(_C PRIVATE ${common_parts})
install(TARGETS _C DESTINATION quickgrad)

# Built only by name, and absent from the sdist.
if(EXISTS ${PROJECT_SOURCE_DIR}/tests/cuda_host)
  add_subdirectory(tests/cuda_host EXCLUDE_FROM_ALL)
endif()
