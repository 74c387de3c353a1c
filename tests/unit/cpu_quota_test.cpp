#include "framework/base/cpu_quota.hpp"

#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

namespace ferry::test {

TEST_CASE("the tightest quota of any enclosing group counts") {
    Scratch root;
    CHECK_FALSE(cpu_quota(root.path()));

    SECTION("in cgroup v2") {
        root.write("proc/self/cgroup", "0::/job/step:1/task\n");
        root.write("sys/fs/cgroup/job/step:1/task/cpu.max", "max 100000\n");
        CHECK_FALSE(cpu_quota(root.path()));
        root.write("sys/fs/cgroup/job/step:1/cpu.max", "400000 100000\n");
        root.write("sys/fs/cgroup/job/cpu.max", "150000 100000\n");
        CHECK(cpu_quota(root.path()) == 1.5);
    }
    SECTION("in cgroup v1 within a container") {
        root.write("proc/self/cgroup", "3:cpuset:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n");
        root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
        root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
        CHECK_FALSE(cpu_quota(root.path()));
        root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
        CHECK(cpu_quota(root.path()) == 2.0);
    }
}

}  // namespace ferry::test
