// The calls of fi_rma(3) and fi_atomic(3).
#include "tests/provider/fixture.hpp"

namespace ferry::test {
namespace {

constexpr std::uint64_t key = 0x8000'0000'0000'0001;

struct Window : Nodes {
    explicit Window(std::size_t size) : memory(size), region(receiver.expose(memory, key)) {}

    // These return the error of the completion.
    int write(Bytes from, std::uint64_t offset, std::uint64_t with = key) {
        post([&] {
            return fi_write(&*sender.endpoint, from.data(), from.size(), nullptr, to_receiver,
                            offset, with, nullptr);
        });
        return next(sender).err;
    }
    int read(std::span<std::byte> into, std::uint64_t offset, std::uint64_t with = key) {
        post([&] {
            return fi_read(&*sender.endpoint, into.data(), into.size(), nullptr, to_receiver,
                           offset, with, nullptr);
        });
        return next(sender).err;
    }

    template <typename Value>
    Value fetch(fi_datatype type, fi_op op, Value operand) {
        Value before{};
        post([&] {
            return fi_fetch_atomic(&*sender.endpoint, &operand, 1, nullptr, &before, nullptr,
                                   to_receiver, 0, key, type, op, nullptr);
        });
        REQUIRE(next(sender).err == 0);
        return before;
    }

    std::vector<std::byte> memory;
    Fid<fid_mr> region;
};

}  // namespace

TEST_CASE("writes and reads go by the owner's key and an offset, and are counted") {
    const std::size_t size = GENERATE(1U, 5'000'001U);
    Window window(size + 10);
    CHECK(fi_mr_key(&*window.region) == key);
    const auto out = pattern(size, 1);
    std::vector<std::byte> in(size);
    CHECK(window.write(out, 3) == 0);
    CHECK(window.read(in, 3) == 0);
    CHECK(in == out);
    CHECK(fi_cntr_wait(&*window.sender.counter, 2, 0) == 0);
    CHECK(fi_cntr_wait(&*window.sender.counter, 3, 0) == -FI_ETIMEDOUT);
    window.region.reset();  // That orders the progress thread's work with the test's.
    CHECK(matches(Bytes(window.memory).subspan(3, size), size, 1));
}

TEST_CASE("a write that the region does not allow fails, and changes nothing") {
    Window window(16);
    const auto out = pattern(8, 1);
    const auto read_only = window.receiver.expose(window.memory, 5, FI_REMOTE_READ);
    CHECK(window.write(out, 0, key + 1) != 0);
    CHECK(window.write(out, 9) != 0);
    CHECK(window.write(out, 0, 5) == FI_EACCES);
    window.region.reset();
    CHECK(window.write(out, 0) != 0);
    CHECK(fi_cntr_readerr(&*window.sender.counter) == 4);
    CHECK(window.memory == std::vector<std::byte>(16));

    fid_mr* second = nullptr;
    CHECK(fi_mr_reg(&*window.receiver.domain, out.data(), 8, FI_REMOTE_READ, 0, 5, 0, &second,
                    nullptr) == -FI_ENOKEY);
}

TEST_CASE("a write with completion data is announced once its bytes are there") {
    constexpr std::size_t size = 2'000'000;
    Window window(size);
    const auto out = pattern(size, 1);
    window.post([&] {
        return fi_writedata(&*window.sender.endpoint, out.data(), size, nullptr, 77,
                            window.to_receiver, 0, key, nullptr);
    });
    const Entry entry = window.next(window.receiver);
    CHECK(window.memory == out);
    CHECK(entry.flags == (FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA));
    CHECK(std::tuple(entry.data, entry.len) == std::tuple(77U, size));
    CHECK(window.next(window.sender).err == 0);
}

TEST_CASE("the provider's atomics have the effects that libfabric names") {
    Window window(8);
    CHECK(window.fetch<std::int32_t>(FI_INT32, FI_SUM, -5) == 0);
    CHECK(window.fetch<std::int32_t>(FI_INT32, FI_MAX, 6) == -5);
    CHECK(window.fetch<std::int64_t>(FI_INT64, FI_BXOR, 3) == 6);
    CHECK(window.fetch<std::int64_t>(FI_INT64, FI_MIN, -1) == 5);
    CHECK(window.fetch<std::uint64_t>(FI_UINT64, FI_LAND, 9) == UINT64_MAX);

    const std::uint64_t expected = 1;
    const auto replacement = std::bit_cast<std::uint64_t>(2.5);
    std::uint64_t before = 0;
    window.post([&] {
        return fi_compare_atomic(&*window.sender.endpoint, &replacement, 1, nullptr, &expected,
                                 nullptr, &before, nullptr, window.to_receiver, 0, key, FI_UINT64,
                                 FI_CSWAP, nullptr);
    });
    CHECK((window.next(window.sender).err == 0 && before == 1));
    CHECK(window.fetch(FI_DOUBLE, FI_ATOMIC_WRITE, 4.0) == 2.5);
    CHECK(window.fetch(FI_DOUBLE, FI_ATOMIC_READ, 9.0) == 4.0);
}

TEST_CASE("atomics that ferry lacks are not valid, and are refused") {
    const Node node("sm");
    const auto [type, op] = GENERATE(table<fi_datatype, fi_op>(
        {{FI_DOUBLE, FI_SUM}, {FI_UINT64, FI_MAX}, {FI_INT16, FI_SUM}, {FI_INT64, FI_PROD}}));
    std::size_t count = 0;
    CHECK(fi_atomicvalid(&*node.endpoint, type, op, &count) == -FI_EOPNOTSUPP);
    CHECK(fi_atomic(&*node.endpoint, &count, 1, nullptr, node.insert(node), 0, key, type, op, {}) ==
          -FI_EOPNOTSUPP);
    CHECK((fi_atomicvalid(&*node.endpoint, FI_INT64, FI_SUM, &count) == 0 && count == 1));
}

}  // namespace ferry::test
