// How many cores' worth of time this process's control groups allow. Read once, at start-up.
#pragma once

#include <filesystem>
#include <optional>

namespace ferry {

/// The tightest quota on the way up from the process's group, in cgroup v1 or v2; nothing if there
/// is none. `root` is where /proc and /sys are.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace ferry
