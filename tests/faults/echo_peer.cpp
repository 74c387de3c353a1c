// One rank of two, in a process of its own, for tests that kill or stop it. It writes its record
// to stdout, reads the other's from stdin, and echoes messages until the other rank ends.
//
//     echo_peer RANK COMPONENT TIMEOUT
#include <unistd.h>

#include <array>
#include <cstdio>
#include <ferry/ferry.hpp>

int main(int /*argc*/, char** argv) try {
    const ferry_modex modex{
        .job = "test",
        .rank = std::uint32_t(std::stoi(argv[1])),
        .size = 2,
        .publish = [](void*, const void* record,
                      std::size_t size) { return write(1, record, size) > 0 ? 0 : 1; },
        .lookup =
            [](void*, const char*, std::uint32_t, ferry_lookup* lookup) {
                static std::array<char, 4096> record;
                static const ssize_t size = read(0, record.data(), record.size());
                ferry_lookup_answer(lookup, record.data(), size < 0 ? 0 : std::size_t(size));
            },
    };
    ferry::Context context({.settings = {{"btl", argv[2]},
                                         {"btl_base_connect_timeout", argv[3]},
                                         {"btl_tcp_if_include", "127.0.0.1"}},
                            .modex = &modex});
    bool ended = false;
    context.on_message(1,
                       [](ferry::Endpoint source, ferry::Bytes bytes) { source.send(1, bytes); });
    context.on_end([&](ferry::Endpoint, ferry::Status status, std::string_view) {
        std::fprintf(stderr, "its endpoint ended: %s\n", ferry_status_text(status));
        ended = true;
    });
    return context.wait_until([&] { return ended; }, std::chrono::minutes(3));
} catch (const std::exception& error) {
    std::fprintf(stderr, "it threw: %s\n", error.what());
    return 1;
}
