# One library of two translation units. What runs once for a model, a schema or a request is optimized less.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE cold_sources CONFIGURE_DEPENDS
  io/*.cpp hub/*.cpp service/*.cpp text/chat/*.cpp text/jinja/*.cpp tools/*.cpp grammar/json/*.cpp
  grammar/schema/*.cpp labels/*.cpp)
list(FILTER cold_sources EXCLUDE REGEX "/hf_experts\\.cpp$")  # it loops over weights
list(REMOVE_ITEM sources ${cold_sources})

add_library(tarn_models_cold OBJECT ${cold_sources})
target_link_libraries(tarn_models_cold
  PUBLIC tarn_ops nlohmann_json::nlohmann_json PRIVATE CURL::libcurl PkgConfig::UTF8PROC tarn_warnings)
optimize(tarn_models_cold RELEASE -O1 SANITIZE -O0)
unity_build(tarn_models_cold)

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
  PUBLIC tarn_ops nlohmann_json::nlohmann_json
  PRIVATE tarn_models_cold PkgConfig::PCRE2 PkgConfig::UTF8PROC sentencepiece::sentencepiece tarn_warnings)
unity_build(tarn_models)
