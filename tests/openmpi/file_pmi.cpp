// A PMI-1 library for Open MPI 4.1's pmix/flux, which like its clients of Slurm's PMI has only a
// blocking get. The ranks are on one host, and keep their keys as files in the working directory.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <string>

namespace {

int variable(const char* name) {
    return std::stoi(std::getenv(name));
}

int give(int* place, int value) {
    *place = value;
    return 0;
}

}  // namespace

// Each returns PMI_SUCCESS, which is 0, or else PMI_FAIL.
extern "C" {

int PMI_Init(int* spawned) {
    return give(spawned, 0);
}
int PMI_Initialized(int* initialized) {
    return give(initialized, 0);
}
int PMI_Finalize() {
    return 0;
}
int PMI_Abort(int status, const char* /*why*/) {
    std::_Exit(status);
}
int PMI_Get_rank(int* rank) {
    return give(rank, variable("PMI_RANK"));
}
int PMI_Get_size(int* size) {
    return give(size, variable("PMI_SIZE"));
}
int PMI_Get_universe_size(int* size) {
    return PMI_Get_size(size);
}
int PMI_Get_clique_size(int* size) {
    return PMI_Get_size(size);
}
int PMI_Get_clique_ranks(int* ranks, int count) {
    std::iota(ranks, ranks + count, 0);
    return 0;
}
int PMI_Get_appnum(int* number) {
    return give(number, 0);
}
int PMI_KVS_Get_name_length_max(int* length) {
    return give(length, 64);
}
int PMI_KVS_Get_key_length_max(int* length) {
    return give(length, 64);
}
int PMI_KVS_Get_value_length_max(int* length) {
    return give(length, 1024);
}
int PMI_KVS_Get_my_name(char* name, int length) {
    std::snprintf(name, std::size_t(length), "job");
    return 0;
}
int PMI_KVS_Put(const char* /*space*/, const char* key, const char* value) {
    return (std::ofstream(std::string("key.") + key) << value) ? 0 : -1;
}
int PMI_KVS_Commit(const char* /*space*/) {
    return 0;
}
int PMI_KVS_Get(const char* /*space*/, const char* key, char* value, int length) {
    return std::ifstream(std::string("key.") + key).get(value, length, '\0') ? 0 : -1;
}

int PMI_Barrier() {
    static int barriers = 0;
    const std::string barrier = "barrier." + std::to_string(barriers++) + ".";
    std::ofstream(barrier + std::getenv("PMI_RANK")).flush();
    for (int rank = 0; rank < variable("PMI_SIZE"); ++rank) {
        while (access((barrier + std::to_string(rank)).c_str(), F_OK) != 0) usleep(1000);
    }
    return 0;
}
}
