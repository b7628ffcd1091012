#pragma once

#include <filesystem>

#include "models/hub/hub.h"
#include "models/hub/hub_client.h"

namespace tarn {

// Called now and then as the file grows, until it returns true. It throws to end the download.
using StartCheck = FunctionRef<bool()>;

// Makes `partial` the whole of `file`, going on from what it holds, also after each failure that
// may pass. If the size or the hash turns out wrong, it is
// removed.
void download(const RemoteRepo& remote, const RemoteFile& file, const std::filesystem::path& partial,
              StartCheck check_start, DownloadProgress progress);

}  // namespace tarn
