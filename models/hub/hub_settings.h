#pragma once

#include <filesystem>
#include <string>

// What the environment says about the hub, mostly in the variables that huggingface_hub obeys.
namespace tarn {

std::string home_folder();

std::filesystem::path hub_cache_folder();

// With no slash at its end.
std::string hub_endpoint();

// Empty if there is none.
std::string hub_token();

bool hub_is_offline();

// For how long a request that keeps failing is retried.
double hub_retry_seconds();

// The longest wait for the next byte of an answer.
double hub_timeout_seconds();

}  // namespace tarn
