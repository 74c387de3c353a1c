// Endpoints of ferry's provider in the test's own process, opened through the real libfabric.
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include <deque>

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/pattern.hpp"

namespace ferry::test {

struct FreeInfo {
    void operator()(fi_info* info) const { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

struct CloseFid {
    void operator()(auto* object) const { fi_close(&object->fid); }
};
template <typename Object>
using Fid = std::unique_ptr<Object, CloseFid>;

/// Calls `open` with where it is to put a new object, and requires success.
template <typename Object>
Fid<Object> open_fid(const std::function<int(Object**)>& open) {
    Object* opened = nullptr;
    REQUIRE(open(&opened) == 0);
    return Fid<Object>(opened);
}

/// Asks for all that the provider has, in the build that the test program belongs to.
Info hints();
/// Null if the provider declines.
Info offer_for(const fi_info* wanted, const char* node = nullptr);

/// An entry of a completion queue, or of its error queue.
struct Entry : fi_cq_err_entry {
    fi_addr_t source = FI_ADDR_NOTAVAIL;
};

/// An endpoint with a domain, an address vector, a queue and a counter of its own.
struct Node {
    explicit Node(const std::string& component, const Info& wanted = hints(),
                  std::uint64_t queue_flags = 0);

    [[nodiscard]] fi_addr_t insert(const Node& other) const;
    /// Makes progress, and moves what has completed to `entries`.
    void poll();
    [[nodiscard]] Fid<fid_mr> expose(std::span<std::byte> memory, std::uint64_t key,
                                     std::uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE) const;

    Info info;
    Fid<fid_fabric> fabric;
    Fid<fid_domain> domain;
    Fid<fid_av> vector;
    Fid<fid_cq> queue;
    Fid<fid_cntr> counter;  // Of reads and writes.
    Fid<fid_ep> endpoint;
    std::deque<Entry> entries;
};

/// Two nodes that have inserted each other. A test that makes one runs over sm, and then over tcp.
struct Nodes {
    explicit Nodes(const Info& wanted = hints(), std::uint64_t queue_flags = 0,
                   std::string name = GENERATE(as<std::string>(), "sm", "tcp"));

    bool poll_until(const std::function<bool()>& holds);
    /// Waits for the node's next entry.
    Entry next(Node& node);
    /// Repeats the call for as long as it asks for that, and requires success.
    void post(const std::function<ssize_t()>& call);
    void inject(Bytes bytes, std::uint64_t tag);

    std::string component;
    Catch::ScopedMessage label;
    Node sender;
    Node receiver;
    fi_addr_t to_receiver;
    fi_addr_t to_sender;
};

}  // namespace ferry::test
