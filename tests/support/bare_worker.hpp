// A real worker with no connection manager, whose links to its one peer are pipes in memory.
#pragma once

#include <bit>
#include <random>

#include "framework/worker/worker.hpp"

namespace ferry::test {

/// One direction of a link.
struct Pipe {
    std::vector<std::byte> bytes{};
    std::size_t read = 0;
    std::size_t writes = 0;
    std::size_t pace = SIZE_MAX;    ///< The most that one read takes.
    std::size_t cut_at = SIZE_MAX;  ///< Nothing beyond this arrives.
    bool broken = false;            ///< A read fails, once it has taken all that arrives.

    [[nodiscard]] std::size_t arrived() const { return std::min(bytes.size(), cut_at); }
};

class PipeStream final : public Stream {
public:
    PipeStream(Pipe& in, Pipe& out) : in_(in), out_(out) {}

    Moved write(std::span<const iovec> pieces) noexcept override {
        ++out_.writes;
        const std::size_t before = out_.bytes.size();
        for (const iovec& piece : pieces) {
            const auto* first = static_cast<const std::byte*>(piece.iov_base);
            out_.bytes.insert(out_.bytes.end(), first, first + piece.iov_len);
        }
        return {out_.bytes.size() - before};
    }
    Moved read(std::span<const iovec> pieces) noexcept override {
        const std::size_t most = std::min(in_.pace, in_.arrived() - in_.read);
        if (most == 0 && in_.broken) return {0, make_error_code(std::errc::connection_reset)};
        std::size_t size = 0;
        for (const iovec& piece : pieces) {
            const std::size_t part = std::min(piece.iov_len, most - size);
            std::copy_n(in_.bytes.data() + in_.read, part, static_cast<std::byte*>(piece.iov_base));
            in_.read += part;
            size += part;
        }
        return {size};
    }
    [[nodiscard]] int descriptor() const noexcept override { return -1; }
    Health health() noexcept override { return Health::idle; }
    [[nodiscard]] std::chrono::microseconds round_trip() const noexcept override { return {}; }

private:
    Pipe& in_;
    Pipe& out_;
};

class BareWorker {
public:
    explicit BareWorker(std::size_t region_size) : memory(region_size) {
        worker_.add_job("job", 2);
        worker_.dispatcher().set_handler(
            0, [](void* /*user*/, const ferry_message* /*message*/) {}, nullptr);
    }

    void link(Pipe& in, Pipe& out, std::size_t rails = 2) {
        const RailSet set{rails,
                          0,
                          RailNumber(rails),
                          RailMask(rails > 1 ? (1U << rails) - 1 : 0),
                          {1, std::random_device()() | std::uint64_t{1} << 32}};
        worker_.post({name_, wireup::CmEvent::Linked{
                                 std::make_unique<PipeStream>(in, out), "tcp", {}, {1, set}}});
    }
    void add_lane(Pipe& in, Pipe& out, Generation number) {
        worker_.post({name_, wireup::CmEvent::LaneEstablished{std::make_unique<PipeStream>(in, out),
                                                              {1, number}}});
    }
    bool run_pass() {
        worker_.set_flag(worker::Worker::fd_ready);
        return worker_.progress().moved;
    }

    /// `result` is FERRY_POSTED until it has ended.
    void start(rma::RmaRequest params, std::byte* local, ferry_request& request, Status& result) {
        request = {
            [](ferry_request* done, Status status) { *static_cast<Status*>(done->user) = status; },
            &result,
            {}};
        result = peer().start(params, local, request, {});
    }
    worker::Endpoint& peer() { return *worker_.endpoint(name_); }
    worker::Worker& worker() { return worker_; }

    std::vector<std::byte> memory;

private:
    Name name_{"job", 1};
    wireup::CmCommandQueue commands_;
    Log log_{{.log = [](void* /*user*/, const char* /*text*/) {}}};
    worker::Worker worker_{{{"job", 0}, nullptr, {}, commands_, log_, false},
                           poll::BiasedLock::Mode::unbiased};

public:
    const rma::RegionName region =
        std::bit_cast<rma::KeyFields>(worker_
                                          .add_region(std::make_unique<rma::Region>(
                                              worker_, memory, FERRY_READ | FERRY_WRITE))
                                          .key())
            .name;
};

}  // namespace ferry::test
