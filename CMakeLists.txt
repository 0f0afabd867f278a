cmake_minimum_required(VERSION 3.18...3.31)
project(quickgrad LANGUAGES CXX)

option(QUICKGRAD_WERROR "Treat compiler warnings as errors" OFF)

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
add_compile_options(-Wall -Wextra -fwrapv)
if(QUICKGRAD_WERROR)
  add_compile_options(-Werror)
endif()

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
file(GLOB library_sources CONFIGURE_DEPENDS
     csrc/core/*.cpp csrc/kernels/*.cpp csrc/cpu/*.cpp csrc/autograd/*.cpp csrc/ops/*.cpp)
file(GLOB isa_sources CONFIGURE_DEPENDS csrc/cpu/isa/*.cpp)

pybind11_add_module(_C NO_EXTRAS ${library_sources} ${binding_sources})
target_link_libraries(_C PRIVATE Threads::Threads)
set_source_files_properties(${library_sources} ${binding_sources} PROPERTIES COMPILE_OPTIONS -O2)

# The kernels are built once for each instruction set, in a namespace of its name.
function(add_instruction_set name)
  add_library(${name} OBJECT ${isa_sources})
  target_compile_definitions(${name} PRIVATE QG_ISA=${name})
  # These let loops vectorise; unlike -ffast-math they keep NaN, infinity and the order of sums.
  target_compile_options(${name} PRIVATE -ffp-contract=fast -fno-math-errno -fno-trapping-math ${ARGN})
  target_link_libraries(_C PRIVATE ${name})
endfunction()

add_instruction_set(simd128)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  set_property(SOURCE csrc/cpu/instruction_sets.cpp PROPERTY COMPILE_DEFINITIONS QG_X86_KERNELS)
endif()

install(TARGETS _C DESTINATION quickgrad)
