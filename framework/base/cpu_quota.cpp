#include "framework/base/cpu_quota.hpp"

#include <fstream>

#include "framework/base/strings.hpp"

namespace ferry {
namespace {

namespace fs = std::filesystem;

// "No limit" is "max" in v2 and -1 in v1, and neither reads as a positive number.
std::optional<double> quota_of(const fs::path& group) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
        std::ifstream(group / "cpu.cfs_quota_us") >> quota;
        std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) return std::nullopt;
    return quota / period;
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
    std::optional<double> tightest;
    std::ifstream memberships(root / "proc/self/cgroup");
    std::string id;
    std::string controllers;
    std::string path;
    while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
           std::getline(memberships, path)) {
        if (!controllers.empty() && !contains(split_list(controllers), "cpu")) continue;
        const fs::path mount = root / "sys/fs/cgroup" / controllers;
        // In a container, the mount may show only the last part of the path, as its root.
        for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
            if (const auto quota = quota_of(mount / group))
                tightest = std::min(*quota, tightest.value_or(*quota));
            if (group.empty()) break;
        }
    }
    return tightest;
}

}  // namespace ferry
