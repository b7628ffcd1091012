# One library of four translation units. Each folder that no part below takes is compiled with the engine.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)

function(add_part name folders)
  set(own_sources ${sources})
  list(FILTER own_sources INCLUDE REGEX "^(${folders})/")
  list(REMOVE_ITEM sources ${own_sources})
  set(sources ${sources} PARENT_SCOPE)
  add_library(${name} OBJECT ${own_sources})
  target_link_libraries(${name} PUBLIC tarn_ops nlohmann_json::nlohmann_json PRIVATE ${ARGN} tarn_warnings)
  unity_build(${name})
endfunction()

add_part(tarn_io "io|text/tokenizer" PkgConfig::PCRE2 PkgConfig::UTF8PROC sentencepiece::sentencepiece)
add_part(tarn_grammar grammar)
add_part(tarn_service "service|hub|text/chat|text/jinja" CURL::libcurl PkgConfig::UTF8PROC)
optimize(tarn_service RELEASE -O1 SANITIZE -O0)

# The list of families is made from the names of their files, so that a new one needs no other edit.
file(GLOB family_files CONFIGURE_DEPENDS families/*.cpp)
list(FILTER family_files EXCLUDE REGEX "/family\\.cpp$")
foreach(file IN LISTS family_files)
  cmake_path(GET file STEM name)
  string(APPEND family_declarations "namespace ${name} { std::vector<Family> describe(); }  // NOLINT\n")
  string(APPEND family_calls "${name}::describe(), ")
endforeach()
file(CONFIGURE OUTPUT family_list.cpp CONTENT [[
#include "models/families/family.h"
namespace tarn {
@family_declarations@
std::vector<std::vector<Family>> describe_family_files() { return {@family_calls@}; }
}
]])

add_library(tarn_models ${sources} ${CMAKE_CURRENT_BINARY_DIR}/family_list.cpp)
target_link_libraries(tarn_models
  PUBLIC tarn_ops nlohmann_json::nlohmann_json PRIVATE tarn_io tarn_grammar tarn_service tarn_warnings)
unity_build(tarn_models)
