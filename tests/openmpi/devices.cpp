// A CUDA-aware MPI program for two ranks, on a fake GPU. Rank 0 prints how many bytes it has copied
// to and from the device.
#include "checks.hpp"
#include "fake_gpu.hpp"
#include "framework/adapters/openmpi/opal.hpp"

namespace {

using namespace ferry::test;

// Inline, eager, and by rendezvous in one chunk of the staging buffer and in several.
constexpr std::array sizes{1, 200, 20'000, 300'000, 9'000'001};

void plug_in_gpu() {
#if OPAL_MAJOR_VERSION >= 5
    opal_accelerator.check_addr = [](const void* address, int* device, std::uint64_t* flags) {
        *device = 0;
        *flags = 0;
        return fake_gpu::holds(address) ? 1 : 0;
    };
    opal_accelerator.mem_copy = [](int, int, void* to, const void* from, std::size_t size, auto) {
        fake_gpu::copy(to, from, size);
        return int(OPAL_SUCCESS);
    };
    opal_accelerator.mem_move = opal_accelerator.mem_copy;
#endif
}

struct Memory {
    Memory(int size, bool on_device) : host(on_device ? 0 : std::size_t(size)) {
        buffer =
            on_device ? fake_gpu::allocate(std::size_t(size)) : fake_gpu::Buffer{host.data(), host};
    }
    void fill(unsigned seed) const {
        std::ranges::copy(pattern(buffer.contents.size(), seed), buffer.contents.begin());
    }
    [[nodiscard]] bool has(unsigned seed) const {
        return matches(buffer.contents, buffer.contents.size(), seed);
    }

    std::vector<std::byte> host;
    fake_gpu::Buffer buffer{};
};

template <bool FromDevice, bool ToDevice>
void send_each_size() {
    for (const int peer : {1 - rank_in(), rank_in()}) {
        for (const int size : sizes) {
            const Memory out(size, FromDevice);
            const Memory in(size, ToDevice);
            out.fill(unsigned(rank_in()));
            MPI_Sendrecv(out.buffer.device, size, MPI_BYTE, peer, 0, in.buffer.device, size,
                         MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            REQUIRE(in.has(unsigned(peer)));
        }
    }
}

// Every other block of 100 bytes is sent, to the same place.
void send_strided() {
    for (const int blocks : {2, 3000}) {
        MPI_Datatype strided = MPI_DATATYPE_NULL;
        MPI_Type_vector(blocks, 100, 200, MPI_BYTE, &strided);
        MPI_Type_commit(&strided);
        const Memory out(blocks * 200, true);
        const Memory in(blocks * 200, true);
        out.fill(1);
        MPI_Sendrecv(out.buffer.device, 1, strided, 1 - rank_in(), 0, in.buffer.device, 1, strided,
                     1 - rank_in(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (std::size_t i = 0; i < in.buffer.contents.size(); ++i)
            REQUIRE(in.buffer.contents[i] ==
                    (i % 200 < 100 ? out.buffer.contents[i] : std::byte{}));
        MPI_Type_free(&strided);
    }
}

void put_and_get() {
    for (const int size : sizes) {
        const Memory exposed(size, false);
        const Memory out(size, true);
        const Memory in(size, true);
        out.fill(unsigned(rank_in()));
        MPI_Win window = MPI_WIN_NULL;
        MPI_Win_create(exposed.buffer.device, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_fence(0, window);
        MPI_Put(out.buffer.device, size, MPI_BYTE, 1 - rank_in(), 0, size, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        REQUIRE(exposed.has(unsigned(1 - rank_in())));
        MPI_Get(in.buffer.device, size, MPI_BYTE, 1 - rank_in(), 0, size, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        REQUIRE(in.has(unsigned(rank_in())));
        MPI_Win_free(&window);
    }
}

void attach_device_memory() {
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    REQUIRE(MPI_Win_attach(window, fake_gpu::allocate(1 << 20).device, 1 << 20) != MPI_SUCCESS);
    MPI_Win_free(&window);
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    plug_in_gpu();
    run_check(argv, {{"send", send_each_size<true, false>},
                     {"receive", send_each_size<false, true>},
                     {"both", send_each_size<true, true>},
                     {"strided", send_strided},
                     {"window", put_and_get},
                     {"attach", attach_device_memory}});
    if (rank_in() == 0) print_line(std::to_string(fake_gpu::copied()));
    return MPI_Finalize();
}
