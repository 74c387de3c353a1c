#include "tests/provider/fixture.hpp"

#include <filesystem>

namespace ferry::test {

Info hints() {
    const auto tests = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    setenv("FI_PROVIDER_PATH", (tests / "../framework/adapters/libfabric").c_str(), 1);
    setenv("FI_PROVIDER", "ferry", 1);
    Info wanted(fi_allocinfo());
    wanted->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE;
    wanted->ep_attr->type = FI_EP_RDM;
    return wanted;
}

Info offer_for(const fi_info* wanted, const char* node) {
    fi_info* offer = nullptr;
    const int result = fi_getinfo(FI_VERSION(1, 17), node, nullptr, 0, wanted, &offer);
    REQUIRE((result == 0 || result == -FI_ENODATA));
    return Info(offer);
}

Node::Node(const std::string& component, const Info& wanted, std::uint64_t queue_flags)
    : info(offer_for(wanted.get())) {
    REQUIRE(info);
    setenv("FERRY_MCA_btl", (component + ",self").c_str(), 1);
    setenv("FERRY_MCA_btl_tcp_if_include", "127.0.0.1", 1);
    fi_av_attr vector_wanted{};
    fi_cq_attr queue_wanted{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};
    fi_cntr_attr counter_wanted{.wait_obj = FI_WAIT_UNSPEC};
    fabric = open_fid<fid_fabric>([&](auto to) { return fi_fabric(info->fabric_attr, to, {}); });
    domain = open_fid<fid_domain>([&](auto to) { return fi_domain(&*fabric, &*info, to, {}); });
    vector =
        open_fid<fid_av>([&](auto to) { return fi_av_open(&*domain, &vector_wanted, to, {}); });
    queue = open_fid<fid_cq>([&](auto to) { return fi_cq_open(&*domain, &queue_wanted, to, {}); });
    counter = open_fid<fid_cntr>(
        [&](auto to) { return fi_cntr_open(&*domain, &counter_wanted, to, {}); });
    endpoint = open_fid<fid_ep>([&](auto to) { return fi_endpoint(&*domain, &*info, to, {}); });
    REQUIRE(fi_ep_bind(&*endpoint, &vector->fid, 0) == 0);
    REQUIRE(fi_ep_bind(&*endpoint, &queue->fid, FI_TRANSMIT | FI_RECV | queue_flags) == 0);
    REQUIRE(fi_ep_bind(&*endpoint, &counter->fid, FI_READ | FI_WRITE) == 0);
    REQUIRE(fi_enable(&*endpoint) == 0);
}

fi_addr_t Node::insert(const Node& other) const {
    std::array<std::byte, 56> name{};  // The most that aws-ofi-nccl has room for.
    std::size_t size = name.size();
    REQUIRE(fi_getname(&other.endpoint->fid, name.data(), &size) == 0);
    fi_addr_t index = FI_ADDR_NOTAVAIL;
    REQUIRE(fi_av_insert(&*vector, name.data(), 1, &index, 0, nullptr) == 1);
    return index;
}

void Node::poll() {
    for (;;) {
        Entry entry{};
        const ssize_t result = fi_cq_readfrom(&*queue, &entry, 1, &entry.source);
        if (result == -FI_EAGAIN) return;
        REQUIRE((result == 1 || fi_cq_readerr(&*queue, &entry, 0) == 1));
        entries.push_back(entry);
    }
}

Fid<fid_mr> Node::expose(std::span<std::byte> memory, std::uint64_t key,
                         std::uint64_t access) const {
    return open_fid<fid_mr>([&](auto to) {
        return fi_mr_reg(&*domain, memory.data(), memory.size(), access, 0, key, 0, to, nullptr);
    });
}

Nodes::Nodes(const Info& wanted, std::uint64_t queue_flags, std::string name)
    : component(std::move(name)),
      label(Catch::MessageBuilder("", CATCH_INTERNAL_LINEINFO, Catch::ResultWas::Info)
            << "over " << component),
      sender(component, wanted, queue_flags),
      receiver(component, wanted, queue_flags),
      to_receiver(sender.insert(receiver)),
      to_sender(receiver.insert(sender)) {}

bool Nodes::poll_until(const std::function<bool()>& holds) {
    return eventually([&] {
        sender.poll();
        receiver.poll();
        return holds();
    });
}

Entry Nodes::next(Node& node) {
    if (node.entries.empty()) REQUIRE(poll_until([&] { return !node.entries.empty(); }));
    const Entry entry = node.entries.front();
    node.entries.pop_front();
    return entry;
}

void Nodes::post(const std::function<ssize_t()>& call) {
    ssize_t result = call();
    if (result == -FI_EAGAIN) poll_until([&] { return (result = call()) != -FI_EAGAIN; });
    REQUIRE(result == 0);
}

void Nodes::inject(Bytes bytes, std::uint64_t tag) {
    post([&] {
        return fi_tinject(&*sender.endpoint, bytes.data(), bytes.size(), to_receiver, tag);
    });
}

}  // namespace ferry::test
