// What the provider offers, and how it refuses the rest.
#include <rdma/fi_collective.h>

#include "tests/provider/fixture.hpp"

namespace ferry::test {

TEST_CASE("with no hints the provider offers one reliable endpoint that demands nothing") {
    hints();
    const Info offer = offer_for(nullptr);
    REQUIRE(offer);
    CHECK(offer->next == nullptr);
    CHECK(offer->fabric_attr->prov_name == std::string("ferry"));
    CHECK(offer->ep_attr->type == FI_EP_RDM);
    CHECK(offer->mode == 0);
    CHECK(offer->domain_attr->mr_mode == 0);
    constexpr std::uint64_t for_mpich = FI_MSG | FI_TAGGED | FI_MULTI_RECV | FI_DIRECTED_RECV;
    CHECK((offer->caps & (for_mpich | FI_ATOMIC)) == for_mpich);
}

TEST_CASE("the provider answers with the threading and progress that were asked for") {
    const Info wanted = hints();
    wanted->domain_attr->threading = GENERATE(FI_THREAD_DOMAIN, FI_THREAD_SAFE);
    wanted->domain_attr->data_progress = GENERATE(FI_PROGRESS_AUTO, FI_PROGRESS_MANUAL);
    const Info offer = offer_for(&*wanted);
    REQUIRE(offer);
    CHECK(offer->domain_attr->threading == wanted->domain_attr->threading);
    CHECK(offer->domain_attr->data_progress == wanted->domain_attr->data_progress);
}

TEST_CASE("the provider declines hints that it cannot honour") {
    using Change = std::function<void(fi_info&)>;
    std::vector<Change> changes{[](fi_info& info) { info.ep_attr->type = FI_EP_MSG; },
                                [](fi_info& info) { info.ep_attr->type = FI_EP_DGRAM; },
                                [](fi_info& info) { info.ep_attr->tx_ctx_cnt = 2; },
                                [](fi_info& info) { info.tx_attr->msg_order = FI_ORDER_RMA_WAW; },
                                [](fi_info& info) { info.tx_attr->inject_size = 1 << 20; },
                                [](fi_info& info) { info.domain_attr->cq_data_size = 8; },
                                [](fi_info& info) { info.addr_format = FI_SOCKADDR_IN; }};
    for (const std::uint64_t lacking :
         {FI_HMEM, FI_RMA_EVENT, FI_FENCE, FI_TRIGGER, FI_COLLECTIVE, FI_SHARED_AV})
        changes.emplace_back([lacking](fi_info& info) { info.caps |= lacking; });
    for (const Change& change : changes) {
        const Info wanted = hints();
        REQUIRE(offer_for(&*wanted));
        change(*wanted);
        INFO(fi_tostr(&*wanted, FI_TYPE_INFO));
        CHECK_FALSE(offer_for(&*wanted));
    }
    CHECK_FALSE(offer_for(&*hints(), "127.0.0.1"));
}

TEST_CASE("calls that the provider lacks say so") {
    const Node node("sm");
    fid_ep* endpoint = nullptr;
    fid_pep* passive = nullptr;
    fid_stx* shared = nullptr;
    CHECK(fi_scalable_ep(&*node.domain, &*node.info, &endpoint, nullptr) == -FI_ENOSYS);
    CHECK(fi_passive_ep(&*node.fabric, &*node.info, &passive, nullptr) == -FI_ENOSYS);
    CHECK(fi_stx_context(&*node.domain, node.info->tx_attr, &shared, nullptr) == -FI_ENOSYS);
    CHECK(fi_connect(&*node.endpoint, nullptr, nullptr, 0) == -FI_ENOSYS);
    CHECK(fi_barrier(&*node.endpoint, 0, nullptr) == -FI_ENOSYS);
    const fi_msg empty{.addr = node.insert(node)};
    CHECK(fi_sendmsg(&*node.endpoint, &empty, FI_FENCE) == -FI_EBADFLAGS);
}

TEST_CASE("an object that is in use does not close") {
    const Node node("sm");
    for (fid* each : {&node.fabric->fid, &node.domain->fid, &node.vector->fid, &node.queue->fid,
                      &node.counter->fid})
        CHECK(fi_close(each) == -FI_EBUSY);
}

TEST_CASE("an address vector takes only ferry's names, and forgets one that is removed") {
    const Node node("sm");
    std::array<std::byte, 56> name{};
    std::size_t size = 0;
    CHECK(fi_getname(&node.endpoint->fid, nullptr, &size) == -FI_ETOOSMALL);
    REQUIRE(size == name.size());
    fi_addr_t index = 0;
    CHECK(fi_av_insert(&*node.vector, name.data(), 1, &index, 0, nullptr) == 0);
    CHECK(index == FI_ADDR_NOTAVAIL);

    index = node.insert(node);
    auto found = name;
    REQUIRE(fi_getname(&node.endpoint->fid, name.data(), &size) == 0);
    CHECK(fi_av_lookup(&*node.vector, index, found.data(), &size) == 0);
    CHECK(found == name);
    CHECK(fi_inject(&*node.endpoint, nullptr, 0, index) == 0);
    CHECK(fi_av_remove(&*node.vector, &index, 1, 0) == 0);
    CHECK(fi_av_lookup(&*node.vector, index, found.data(), &size) == -FI_EINVAL);
    CHECK(fi_inject(&*node.endpoint, nullptr, 0, index) == -FI_EINVAL);
}

}  // namespace ferry::test
