cmake_minimum_required(VERSION 3.22)
include(third_party/missing.cmake)
require_compiler()
project(tarn VERSION 0.1.0 DESCRIPTION "run open language models on this machine" LANGUAGES C CXX)

option(TARN_TESTS "Build the tests" ON)
option(TARN_WERROR "Treat warnings in the source as errors" OFF)
option(TARN_UNITY "Compile many sources as one unit, which is quicker from cold" ON)
option(TARN_CUDA "Build the CUDA back end, if nvcc is found" ON)
option(TARN_PORTABLE "Build to be bundled with its libraries for other systems, as tools/release does" OFF)
set(TARN_NVCC all CACHE STRING "The GPU architectures to compile for: all, or for quicker tests one or none")
set(TARN_SANITIZE "" CACHE STRING "With Clang: address, which adds UBSan and the fuzzers, or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(third_party/packages.cmake)

include_directories(${PROJECT_SOURCE_DIR})
# The same bits everywhere: the compiler fuses no multiply-add that the source does not, and Arm's char is x86's.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off;-fno-math-errno;-fsigned-char>")
if(TARN_PORTABLE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-include${PROJECT_SOURCE_DIR}/tools/portable/symbol_versions.h>")
endif()
if(TARN_SANITIZE STREQUAL address)
  add_compile_definitions(TARN_SANITIZER TARN_ADDRESS_SANITIZER _GLIBCXX_ASSERTIONS)
  # The checks that are left out double the time to compile, and AddressSanitizer sees the harm that they foretell.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=null,object-size,pointer-overflow,vptr
    -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
elseif(TARN_SANITIZE STREQUAL thread)
  add_compile_definitions(TARN_SANITIZER)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(TARN_SANITIZE)
  message(FATAL_ERROR "TARN_SANITIZE is address or thread; use the preset sanitize or threads")
endif()

# The warnings that the source, but not the tests, is held to.
add_library(tarn_warnings INTERFACE)
set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${TARN_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
  list(APPEND warnings -Wno-restrict)  # a false alarm on "text" + std::string
endif()
target_compile_options(tarn_warnings INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")

# A unity build: the target's sources become one translation unit, since most of the compiler's time, and clang-tidy's,
# goes to the headers and templates that they share.
function(unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TARN_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# Sets a target's optimization level, to trade its speed against compile time. The defaults are -O3 in a release build,
# and -O1 for the tests and under AddressSanitizer.
function(optimize target)
  cmake_parse_arguments(level "" "RELEASE;SANITIZE" "" ${ARGN})
  target_compile_options(${target} PRIVATE
    $<$<CONFIG:Release>:${level_RELEASE}> $<$<CONFIG:Sanitize>:${level_SANITIZE}>)
endfunction()

# Ninja starts its jobs in this order, so the longest come first.
add_subdirectory(app)
add_subdirectory(models)
add_subdirectory(ops/cuda)
add_subdirectory(ops)
add_subdirectory(alloc)
add_subdirectory(core)
include(tools/packaging.cmake)

if(TARN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
