# The presets quick and sanitize-quick run the tests with the label "quick", and build only the programs of those.
add_compile_options($<$<CONFIG:Release>:-O1>)
add_compile_definitions(TARN_TEST_MODEL="${CMAKE_CURRENT_SOURCE_DIR}/data/converted-v1.gguf")

find_package(Python3 REQUIRED)
find_program(PYTEST NAMES pytest-3 pytest REQUIRED)

# The further arguments choose among the tests of tests/cli.
function(add_cli_test name)
  add_test(NAME ${name} COMMAND ${PYTEST} -q -n auto --maxprocesses 8 ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    COST 100  # the longest tests start first, and the others run beside them
    ENVIRONMENT "TARN_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=tests:tools;OMP_WAIT_POLICY=passive")
endfunction()

add_library(tarn_test_main OBJECT main.cpp)
target_link_libraries(tarn_test_main PUBLIC doctest::doctest)
optimize(tarn_test_main RELEASE -O0 SANITIZE -O0)

# ThreadSanitizer gets only the tests that use threads hardest.
if(TARN_SANITIZE STREQUAL thread)
  add_executable(tarn_service_tests models/service_test.cpp)
  target_link_libraries(tarn_service_tests PRIVATE tarn_test_main tarn_models tarn_no_cuda)
  add_test(NAME service COMMAND tarn_service_tests --test-suite=service)
  set_tests_properties(service PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  add_cli_test(cli_threads tests/cli/test_threads.py tests/cli/test_serve.py tests/cli/test_serve_load.py)
  return()
endif()

function(add_plugin name source)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/alloc)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "")
  add_dependencies(tarn_tests ${name})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS core/*_test.cpp alloc/*_test.cpp models/*_test.cpp app/*_test.cpp)
add_executable(tarn_tests heap_count.cpp ${sources})
target_link_libraries(tarn_tests PRIVATE tarn_test_main tarn_ops_cases tarn_app tarn_no_cuda)
optimize(tarn_tests RELEASE -O0 SANITIZE -O0)
unity_build(tarn_tests)

file(GLOB sources CONFIGURE_DEPENDS alloc/*.cpp ops/*.cpp)
list(FILTER sources EXCLUDE REGEX "(_test|/checksums)\\.cpp$")
add_library(tarn_test_support ${sources})
target_link_libraries(tarn_test_support PUBLIC tarn_models doctest::doctest)
target_compile_definitions(tarn_test_support PUBLIC TARN_EXAMPLE_PLUGIN="$<TARGET_FILE:example_plugin>")
unity_build(tarn_test_support)
# The fuzzers link this file, and not doctest, which the others call.
set_source_files_properties(ops/support.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB sources CONFIGURE_DEPENDS ops/*_test.cpp)
add_library(tarn_ops_cases OBJECT ops/checksums.cpp ${sources})
target_link_libraries(tarn_ops_cases PUBLIC tarn_test_support)
unity_build(tarn_ops_cases)

add_plugin(example_plugin ${PROJECT_SOURCE_DIR}/tools/example_plugin.c)
add_plugin(odd_plugin alloc/odd_plugin.c VERSION=TARN_ALLOCATOR_VERSION)
add_plugin(future_plugin alloc/odd_plugin.c VERSION=99)
add_plugin(bare_malloc alloc/bare_malloc.c)

add_test(NAME unit COMMAND tarn_tests)
add_test(NAME includes COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_includes.py)
add_cli_test(cli -m "not (slow or large or cuda or exhaustive)" tests/cli)
set_tests_properties(unit includes cli PROPERTIES LABELS quick)

if(TARN_SANITIZE)
  add_cli_test(cli_slow_and_cuda -m "(slow or cuda) and not (large or exhaustive)" tests/cli)
else()
  add_cli_test(cli_slow_large_and_cuda -m "(slow or large or cuda) and not exhaustive" tests/cli)
  add_subdirectory(oracle)
  include(ops/kernels.cmake)
endif()
add_subdirectory(cuda)
add_subdirectory(fuzz)
