#pragma once

#include "app/commands/ab/sample/meter.h"
#include "app/commands/ab/sample/setting_flags.h"
#include "app/commands/ab/sample/workload.h"
#include "models/service/service.h"

// Runs a workload as the command that it imitates would.
namespace tarn::ab {

// Throws if the workload does not fit the context. Any draft model lives as long as `flags` do.
LoadOptions load_options_for(const Workload& workload, SettingFlags& flags, const Model& model,
                             AllocatorChoice allocator);

Sample run_workload(const Workload& workload, const Model& model, const LoadOptions& load, Service& service,
                    MemoryMeter& meter);

}  // namespace tarn::ab
