add_compile_options($<$<CONFIG:Release>:-O1>)

add_library(tarn_test_support alloc/property.cpp ops/backend_checks.cpp ops/oracles.cpp ops/problems.cpp ops/support.cpp)
target_link_libraries(tarn_test_support PUBLIC tarn_models doctest::doctest)
target_compile_definitions(tarn_test_support PUBLIC TARN_EXAMPLE_PLUGIN="$<TARGET_FILE:example_plugin>")

file(GLOB unit_tests CONFIGURE_DEPENDS core/*_test.cpp alloc/*_test.cpp ops/*_test.cpp models/*_test.cpp app/*_test.cpp)
add_executable(tarn_tests
  main.cpp heap_count.cpp ops/checksums.cpp ${unit_tests} ${PROJECT_SOURCE_DIR}/app/commands/ab/comparison.cpp)
target_link_libraries(tarn_tests PRIVATE tarn_test_support tarn_no_cuda nlohmann_json::nlohmann_json)
compile_by_folder(tarn_tests)
add_test(NAME unit COMMAND tarn_tests)

function(add_plugin name source)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/alloc)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "")
  add_dependencies(tarn_tests ${name})
endfunction()

add_plugin(example_plugin ${PROJECT_SOURCE_DIR}/tools/example_plugin.c)
add_plugin(odd_plugin alloc/odd_plugin.c VERSION=TARN_ALLOCATOR_VERSION)
add_plugin(future_plugin alloc/odd_plugin.c VERSION=99)
add_plugin(bare_malloc alloc/bare_malloc.c)

add_executable(tarn_dump_tensor oracle/dump_tensor.cpp)
target_link_libraries(tarn_dump_tensor PRIVATE tarn_models)
add_executable(tarn_render_template oracle/render_template.cpp)
target_link_libraries(tarn_render_template PRIVATE tarn_jinja)

foreach(isa scalar avx2 avx_vnni avx512 neon)
  if(TARGET tarn_${isa})
    list(APPEND kernel_objects $<TARGET_OBJECTS:tarn_${isa}>)
  endif()
endforeach()

# The VNNI kernels once more, emulated, so that they are tested on CPUs that have only AVX2.
if(NOT SIMDE_INCLUDE_DIR)
  message(WARNING "Skipping the emulated AVX-VNNI and AVX-512 kernels: they need SIMDe 0.7.4")
elseif(TARGET tarn_avx512 AND NOT TARN_SANITIZE)
  foreach(isa avx_vnni avx512)
    set(target tarn_emulated_${isa})
    add_library(${target} OBJECT ${PROJECT_SOURCE_DIR}/ops/cpu/kernels/kernels.cpp)
    target_compile_definitions(${target} PRIVATE TARN_KERNELS=emulated_${isa}_kernels TARN_ISA_$<UPPER_CASE:${isa}>)
    target_compile_options(${target} PRIVATE -mavx2 -mfma -mf16c -Wno-psabi)
    target_include_directories(${target} SYSTEM BEFORE PRIVATE ops/emulated ${SIMDE_INCLUDE_DIR})
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_link_libraries(tarn_test_support PRIVATE ${target})
  endforeach()
  set_source_files_properties(ops/support.cpp PROPERTIES COMPILE_DEFINITIONS TARN_EMULATED_VNNI)
endif()

find_package(Python3 REQUIRED)
add_subdirectory(cuda)
add_subdirectory(fuzz)

add_test(NAME includes COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_includes.py)
if(CMAKE_BUILD_TYPE STREQUAL Release)
  add_test(NAME symbols COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.py ${kernel_objects})
endif()

find_program(PYTEST NAMES pytest-3 pytest REQUIRED)
add_test(NAME cli COMMAND ${PYTEST} -q -n auto --maxprocesses 8 -m "not large" tests/cli
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(cli PROPERTIES
  RUN_SERIAL ON ENVIRONMENT "TARN_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=tests:tools;OMP_WAIT_POLICY=passive")
