// Any messages on a matcher's handler tags, beside sends and receives of this rank's own. Nothing
// may be written beyond a buffer, and every operation must end exactly once.
#include "framework/tagged/matcher.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tests/support/bare_worker.hpp"

namespace ferry::test {
namespace {

struct Operation {
    void started(Status status) { endings += status == FERRY_POSTED ? 0 : 1; }

    std::vector<std::byte> bytes;
    Envelope envelope{};
    int endings = 0;
    ferry_request request{[](ferry_request* done, Status /*status*/) {
                              ++static_cast<Operation*>(done->user)->endings;
                          },
                          this,
                          {}};
};

// Small numbers are the likely ones, so a header is made from single bytes.
std::vector<std::byte> next_message(Input& input) {
    const auto byte = [&] { return input.take<std::uint8_t>(); };
    const tagged::RendezvousHeader header{
        {{tagged::Kind(byte() % 10), byte(), std::int8_t(byte()), byte() % 8U}, byte(), byte()},
        byte()};
    std::vector<std::byte> message(bytes_of(header).begin(), bytes_of(header).end());
    message.resize(byte());
    return message;
}

void exchange_tagged(Input input) {
    Pipe in;
    Pipe out;
    std::deque<Operation> operations;
    BareWorker worker(8);
    tagged::Matcher matcher(worker.worker(), 0,
                            {.headerless_tag = 0, .eager_limit = 64, .credit = 1000});
    const session::Preamble preamble{0, session::max_credit};
    in.bytes.assign(bytes_of(preamble).begin(), bytes_of(preamble).end());
    worker.link(in, out);
    worker.run_pass();

    for (int steps = 0; steps < 100 && !input.rest.empty(); ++steps) {
        const auto [choice, tag, size] = input.take<std::array<std::uint8_t, 3>>();
        if (choice % 4 < 2) {
            const auto message = next_message(input);
            if (!worker.peer().has_ended())
                worker.worker().dispatcher().deliver(
                    {&worker.peer(), message.data(), message.size(), Tag(choice % 2)});
        } else {
            Operation& added = operations.emplace_back();
            added.bytes.resize(size);
            added.started(
                choice % 4 == 2
                    ? matcher.send(worker.peer(),
                                   {tag, 0, added.bytes.data(), size, nullptr, choice / 4U % 4},
                                   &added.request)
                    : matcher.receive(
                          {choice > 127 ? nullptr : &worker.peer(), tag, choice / 4U % 8},
                          {added.bytes.data(), size, nullptr}, added.envelope, added.request));
        }
        worker.run_pass();
    }
    matcher.close();
    worker.worker().post({{"job", 1}, wireup::CmEvent::Ended{FERRY_PEER_LOST, {}}});
    worker.run_pass();
    require(
        std::ranges::all_of(operations, [](const Operation& each) { return each.endings == 1; }));
}

}  // namespace
}  // namespace ferry::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    ferry::test::exchange_tagged({data, size});
    return 0;
}
