// What becomes of a job on each kind of adapter, as far as the shim can make soft-RoCE act like
// one.
#include "tests/rdma/workload.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {
namespace {

// With no setting but the one that keeps the two ranks from sharing memory.
struct DefaultWorkload : Workload {
    explicit DefaultWorkload(Shim& shim, const Settings& more = {})
        : Workload([&](std::uint32_t rank) {
              shim.only_device = rank == 0 ? "rxe1" : "rxe2";
              Settings settings = more;
              settings.push_back({"btl", "^sm"});
              return settings;
          }) {
        for (int turn = 0; turn < 3; ++turn) round();
    }
};

ibv_qp_attr last_path(Shim& shim) {
    const std::lock_guard lock(shim.mutex);
    REQUIRE(shim.paths.size() == 2);
    return shim.paths.back();
}

}  // namespace

TEST_CASE("ConnectX is used unasked and in silence over InfiniBand and over RoCE") {
    const bool is_infiniband = GENERATE(true, false);
    Shim shim(is_infiniband ? mlx5_infiniband : mlx5_roce);
    DefaultWorkload work(shim);
    CHECK(work.component() == "openib");
    CHECK(shim.rdma_posts >= 6);
    const ibv_qp_attr path = last_path(shim);
    CHECK(bool(path.ah_attr.is_global) == !is_infiniband);
    CHECK(path.ah_attr.grh.traffic_class == (is_infiniband ? 0 : 106));
    CHECK(std::pair<int, int>(path.timeout, path.retry_cnt) == std::pair(18, 7));
    CHECK(work.end().empty());
}

TEST_CASE("any other adapter is left to tcp with one line that says why") {
    const auto [profile, reason] = GENERATE(table<Profile, std::string>(
        {{bnxt_re,
          "is not known to work with ferry, so it is used only if btl_openib_if_include names it"},
         {hfi1, "its verbs are emulated"},
         {irdma, "it has no shared receive queues"},
         {efa, "it is neither InfiniBand nor RoCE"},
         {Profile(), "soft-RoCE is slower than tcp"}}));
    Shim shim(profile);
    DefaultWorkload work(shim);
    CHECK(shim.registered_bytes == 0);
    CHECK_THAT(work.end_with_one_line_about_tcp(), Contains(reason));
}

TEST_CASE("Broadcom's and Omni-Path's adapters carry puts and gets between regions when asked to") {
    Shim shim(GENERATE(bnxt_re, hfi1, mlx5_roce));
    Workload work("openib");
    std::vector<std::byte> local = pattern(300'000, 1);
    Region region = work.job[0].expose(local);
    for (int turn = 0; turn < 3; ++turn) work.round();
    for (const std::size_t size : {8U, 300'000U}) {
        shim.rdma_posts = 0;
        Request request;
        work.peer().put(Bytes(local).first(size), work.key, 8, request);
        REQUIRE(work.job[0].finish(request) == FERRY_DONE);
        work.peer().get(std::span(local).first(size), work.key, 8, request);
        REQUIRE(work.job[0].finish(request) == FERRY_DONE);
        CHECK(shim.rdma_posts >= 2);
    }
    region.release();
    CHECK(matches(local, local.size(), 1));
    CHECK(shim.bad_local_addresses == 0);
    CHECK(work.end().empty());
}

TEST_CASE("the partition is the first with full membership unless another is asked for") {
    const auto [key, index] =
        GENERATE(table<std::string, int>({{"0", 2}, {"0x8004", 3}, {"4", 3}}));
    Profile profile = mlx5_infiniband;
    profile.pkeys = {0x7fff, 0, 0x8003, 0x8004};
    Shim shim(profile);
    DefaultWorkload work(shim, {{"btl_openib_pkey", key}});
    CHECK(last_path(shim).pkey_index == index);
}

TEST_CASE("a port that is not in the partition that is asked for is named") {
    Shim shim(mlx5_infiniband);
    DefaultWorkload work(shim, {{"btl_openib_pkey", "0x8009"}});
    CHECK(work.component() == "tcp");
    CHECK_THAT(work.end(), Contains("rxe1:1: not in the partition of btl_openib_pkey"));
}

TEST_CASE("a site's service level, traffic class, timeout and retries reach the queue pair") {
    Shim shim(mlx5_roce);
    DefaultWorkload work(shim, {{"btl_openib_ib_service_level", "3"},
                                {"btl_openib_traffic_class", "162"},
                                {"btl_openib_ib_timeout", "20"},
                                {"btl_openib_ib_retry_count", "5"}});
    const ibv_qp_attr path = last_path(shim);
    CHECK(std::array<int, 4>{path.ah_attr.sl, path.ah_attr.grh.traffic_class, path.timeout,
                             path.retry_cnt} == std::array{3, 162, 20, 5});
}

TEST_CASE("the addresses of other containers in the GID table are passed over") {
    Shim shim(mlx5_roce);
    shim.foreign_gids = 3;
    DefaultWorkload work(shim);
    CHECK(work.component() == "openib");
    CHECK(work.end().empty());
}

TEST_CASE("a queue pair is reset only once the adapter has reported its last receive") {
    Shim shim(mlx5_roce);
    DefaultWorkload work(shim);
    REQUIRE(shim.fail_a_queue_pair(0));
    work.round();
    CHECK(work.end().empty());
    CHECK(shim.destroyed >= 4);
    CHECK(shim.early_resets == 0);
}

TEST_CASE("ordering is relaxed for buffers that a completion guards, and never for a region") {
    Shim shim(mlx5_roce);
    const DefaultWorkload work(shim);
    const std::lock_guard lock(shim.mutex);
    for (const unsigned access : shim.accesses) {
        const bool is_remote = (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)) != 0;
        CHECK(((access & IBV_ACCESS_RELAXED_ORDERING) == 0) == is_remote);
    }
}

TEST_CASE("a put completes only after a read has followed it, which a burst of puts shares") {
    Shim shim;
    Workload work("openib");
    work.round();
    const auto out = pattern(8, 1);
    std::vector<Request> requests(200);
    work.peer().put(out, work.key, 8, requests[0]);
    REQUIRE(work.job[0].finish(requests[0]) == FERRY_DONE);
    CHECK_FALSE(shim.is_write_last);

    shim.reads = 0;
    for (Request& request : requests) work.peer().put(out, work.key, 8, request);
    REQUIRE(work.job[0].finish(requests.back()) == FERRY_DONE);
    CHECK_FALSE(shim.is_write_last);
    CHECK(shim.reads < requests.size() / 4);
}

TEST_CASE("each send of a burst is posted before its sender polls") {
    Shim shim;
    Workload work("openib");
    work.round();
    for (int burst = 0; burst < 10; ++burst) {
        const unsigned before = shim.sends;
        for (int i = 0; i < 3; ++i) REQUIRE(work.peer().send(1, pattern(8, 1)) == FERRY_DONE);
        CHECK(shim.sends - before >= 3);
        work.job[1].on_message(1, [](Endpoint /*source*/, Bytes /*bytes*/) {});
        work.round();
    }
}

}  // namespace ferry::test
