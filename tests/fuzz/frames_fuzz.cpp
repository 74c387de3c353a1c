// Fuzzes what arrives on a session and a lane. No input may touch memory outside its region, and
// every operation must complete exactly once.
#include "tests/fuzz/fuzz.hpp"
#include "tests/support/bare_worker.hpp"

namespace ferry::test {
namespace {

using session::Frame;

void append(Pipe& pipe, Bytes bytes) {
    pipe.bytes.insert(pipe.bytes.end(), bytes.begin(), bytes.end());
}

void append_frame(Pipe& pipe, Frame::Kind kind, Bytes body, std::size_t payload) {
    const std::size_t size = body.size() + payload;
    const auto tag = Tag(kind == Frame::Kind::packet ? body.size() : 0);
    append(pipe, bytes_of(Frame{std::uint32_t(size), kind, tag, 0}));
    append(pipe, body);
    pipe.bytes.resize(pipe.bytes.size() + Frame::span(size) - sizeof(Frame) - body.size());
}

// Any bytes at all, or else a well-formed frame with any numbers in it. The fuzzer could not guess
// a region's name, and would seldom get a whole frame right.
void append_next(Input& input, std::uint8_t choice, Pipe& pipe, const rma::RegionName& region) {
    const auto byte = [&] { return input.take<std::uint8_t>(); };
    const auto number = [&]() -> std::uint64_t {
        const std::uint64_t small = byte();
        return small == 255 ? input.take<std::uint64_t>() : small * small * (small < 200 ? 1 : 2);
    };
    const auto packet = [&](const auto& body) {
        append_frame(pipe, Frame::Kind::packet, bytes_of(body), number() % 140'000);
    };
    switch (choice % 6) {
        case 0: return append(pipe, input.take(byte()));
        case 1:
            return packet(rma::RmaRequest{.kind = rma::RmaRequest::Kind(byte()),
                                          .op = byte(),
                                          .wants_mapping = byte() > 127,
                                          .hint = std::uint8_t(byte() & 127U),
                                          .region = region,
                                          .offset = number(),
                                          .length = number() * 4,
                                          .chunk_offset = number(),
                                          .chunk_size = number()});
        case 2:
            return packet(rma::RmaReply{
                .passed_mapping = byte(), .status = std::int8_t(byte()), .old_value = number()});
        case 3:
            return packet(rma::LaneClose{.rail = byte(),
                                         .lane = byte(),
                                         .requests_received = number(),
                                         .nak_bitmap = number(),
                                         .placed = number()});
        case 4:
            return append_frame(pipe, Frame::Kind::ack, bytes_of(session::Ack{number(), number()}),
                                0);
        default: return append_frame(pipe, Frame::Kind(byte()), {}, number() % 140'000);
    }
}

void receive(Input input) {
    using Kind = rma::RmaRequest::Kind;
    std::array<Pipe, 2> in;  // The session's, and the lane's.
    std::array<Pipe, 2> out;
    std::array<ferry_request, 4> requests{};
    std::array<Status, 4> results{};
    std::vector<std::byte> local(70'000);
    std::vector<std::byte> small(8);
    BareWorker worker(1000);

    const auto plan = input.take<std::array<std::uint8_t, 7>>();
    for (std::size_t link = 0; link < in.size(); ++link) {
        append(in[link],
               bytes_of(session::Preamble{plan[0] == link + 1, plan[0] * std::uint64_t{8192}}));
        in[link].pace = plan[1 + link] == 0 ? SIZE_MAX : std::size_t{plan[1 + link]} * 37;
    }
    worker.link(in[0], out[0]);
    worker.add_lane(in[1], out[1], 1);
    worker.run_pass();
    for (std::size_t i = 0; i < requests.size(); ++i) {
        const auto kind =
            std::array{Kind::put, Kind::get, Kind::atomic, Kind::flush}[plan[3 + i] % 4];
        auto& buffer = kind <= Kind::get && plan[3 + i] >= 128 ? local : small;
        worker.start({.kind = kind, .length = buffer.size()}, buffer.data(), requests[i],
                     results[i]);
    }
    for (int frames = 0; frames < 80 && !input.rest.empty(); ++frames) {
        const auto choice = input.take<std::uint8_t>();
        append_next(input, choice / 2, in[choice % 2], worker.region);
        in[1].broken |= choice == 255;
        while (worker.run_pass()) {
        }
    }
    worker.worker().post({{"job", 1}, wireup::CmEvent::Ended{FERRY_PEER_LOST, {}}});
    worker.run_pass();
    require(std::ranges::count(results, FERRY_POSTED) == 0);
}

}  // namespace
}  // namespace ferry::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    ferry::test::receive({data, size});
    return 0;
}
