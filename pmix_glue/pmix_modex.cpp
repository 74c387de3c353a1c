// The modex over PMIx, whose answers arrive on its own thread, and the job of one that has none.
#include <atomic>
#include <cstdlib>

#include "pmix_glue/libpmix.hpp"
#include "pmix_glue/modex.hpp"

namespace ferry::modex {
namespace {

bool launched_with_pmix() noexcept {
    return std::getenv("PMIX_NAMESPACE") != nullptr;
}

std::uint32_t number_in(const char* variable) {
    const char* text = std::getenv(variable);
    return text == nullptr ? 0 : static_cast<std::uint32_t>(std::strtoul(text, nullptr, 10));
}

// Null if it is not known. A server that is asked about a job that it does not know never answers.
OwnedValue job_fact(const std::string& job, const char* key, pmix_data_type_t type,
                    bool asks_server) {
    const pmix_proc_t whole_job = process(job, PMIX_RANK_WILDCARD);
    pmix_info_t only_here{};
    libpmix().info_load(&only_here, PMIX_OPTIONAL, nullptr, PMIX_BOOL);
    pmix_value_t* value = nullptr;
    if (libpmix().get(&whole_job, key, asks_server ? nullptr : &only_here, asks_server ? 0 : 1,
                      &value) != PMIX_SUCCESS)
        return {};
    OwnedValue owner(value);
    return value != nullptr && value->type == type ? std::move(owner) : nullptr;
}

std::uint32_t own_job_number(const std::string& job, const char* key) {
    const OwnedValue value = job_fact(job, key, PMIX_UINT32, true);
    if (!value) require(PMIX_ERR_NOT_FOUND, key);
    return value->data.uint32;
}

// A key is written once, since readers cache it. So the n-th context that a process opens has a
// key of its own, and meets the n-th context of each other rank.
std::string next_key() {
    static std::atomic<unsigned> opened{0};
    return "ferry.record." + std::to_string(opened.fetch_add(1, std::memory_order_relaxed));
}

// A runtime restarts its job's contexts together, as MPI Sessions do, but not another job's. So it
// also publishes the key of its current record under this one, which only other jobs read.
constexpr const char* current_key = "ferry.current";

// PMIx counts references, so this is safe inside a runtime that uses PMIx itself.
class Client {
public:
    // No PMIx_Finalize follows a failure: in PMIx 4.2 that crashes. In a runtime that has started
    // without a server, the call reports that it still finds none, but takes its reference.
    Client() {
        const bool is_first = !is_pmix_initialized();
        const pmix_status_t status = libpmix().init(&self, nullptr, 0);
        if (is_first || launched_with_pmix()) require(status, "PMIx_Init");
    }
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client() { libpmix().finalize(nullptr, 0); }

    pmix_proc_t self{};
};

// PMIx keeps pointers to all of this until it calls back, which may be never.
struct Lookup {
    pmix_proc_t peer;
    std::string key;
    pmix_info_t timeout;
    Modex::Answer answer;
};

void answer_lookup(pmix_status_t status, pmix_value_t* value, void* data) noexcept {
    const std::unique_ptr<Lookup> lookup(static_cast<Lookup*>(data));
    if (status != PMIX_SUCCESS || value == nullptr || value->type != PMIX_BYTE_OBJECT) {
        lookup->answer({});
    } else {
        lookup->answer(std::as_bytes(std::span(value->data.bo.bytes, value->data.bo.size)));
    }
}

void start_lookup(const pmix_proc_t& peer, std::string key, Modex::Answer answer) {
    // Without this timeout, the server gives up on a rank that has not committed within 2 s.
    const int seconds = 60;
    auto* lookup = new Lookup{peer, std::move(key), {}, std::move(answer)};
    libpmix().info_load(&lookup->timeout, PMIX_TIMEOUT, &seconds, PMIX_INT);
    const pmix_status_t status = libpmix().get_nb(&lookup->peer, lookup->key.c_str(),
                                                  &lookup->timeout, 1, answer_lookup, lookup);
    if (status != PMIX_SUCCESS) answer_lookup(status, nullptr, lookup);
}

std::string offered_topology(const std::string& job) {
    const OwnedValue xml = job_fact(job, PMIX_HWLOC_XML_V2, PMIX_STRING, false);
    return xml && xml->data.string != nullptr ? xml->data.string : "";
}

class Alone final : public Modex {
public:
    Alone() { membership_.job = "alone"; }
    void publish(Bytes /*record*/) override {}
    void look_up(const std::string& /*job*/, std::uint32_t /*rank*/, Answer answer) override {
        answer({});
    }
};

class PmixModex final : public Modex {
public:
    explicit PmixModex(bool in_runtime) : in_runtime_(in_runtime) {
        membership_.job = client_.self.nspace;
        membership_.rank = client_.self.rank;
        if (!launched_with_pmix()) return;
        membership_.size = own_job_number(membership_.job, PMIX_JOB_SIZE);
        membership_.local_size = own_job_number(membership_.job, PMIX_LOCAL_SIZE);
        membership_.topology = offered_topology(membership_.job);
    }

    void publish(Bytes record) override {
        put(key_, {reinterpret_cast<const char*>(record.data()), record.size()});
        if (in_runtime_) put(current_key, key_);
    }
    void commit() override { require(libpmix().commit(), "PMIx_Commit"); }

    void look_up(const std::string& job, std::uint32_t rank, Answer answer) override {
        const pmix_proc_t peer = process(job, rank);
        if (!in_runtime_ || job == membership_.job)
            return start_lookup(peer, key_, std::move(answer));
        start_lookup(peer, current_key, [peer, answer = std::move(answer)](Bytes key) {
            if (key.empty()) return answer({});
            start_lookup(peer, {reinterpret_cast<const char*>(key.data()), key.size()}, answer);
        });
    }

    // Open MPI 5 tells a BTL of a spawned job only when it first sends there, which may be never.
    std::uint32_t size_if_joined(const std::string& job) override {
        const OwnedValue size = job_fact(job, PMIX_JOB_SIZE, PMIX_UINT32, false);
        return size ? size->data.uint32 : 0;
    }

private:
    bool in_runtime_;
    Client client_;
    std::string key_ = next_key();
};

}  // namespace

// PMIx cannot tell: to it, a launcher that does not speak PMIx looks the same as none.
std::optional<ForeignLaunch> foreign_launch() {
    if (launched_with_pmix()) return std::nullopt;
    // Not SLURM_NTASKS: a batch script has that too, and may well run one process by itself.
    if (const std::uint32_t size = number_in("SLURM_STEP_NUM_TASKS");
        size > 1 && std::getenv("MPI_LOCALNRANKS") == nullptr) {
        return ForeignLaunch{ForeignLaunch::Launcher::slurm, size, number_in("SLURM_PROCID") == 0};
    }
    if (const std::uint32_t size = number_in("PMI_SIZE"); size > 1) {
        return ForeignLaunch{ForeignLaunch::Launcher::other, size, number_in("PMI_RANK") == 0};
    }
    return std::nullopt;
}

// A runtime that has started alone can start a server later, in order to spawn.
std::unique_ptr<Modex> join_launcher(bool in_runtime) {
    if (launched_with_pmix() || (in_runtime && is_pmix_initialized()))
        return std::make_unique<PmixModex>(in_runtime);
    return std::make_unique<Alone>();
}

std::string topology_from_runtime() try {
    if (!launched_with_pmix() || !is_pmix_initialized()) return {};
    const Client client;
    return offered_topology(client.self.nspace);
} catch (const Failure&) {
    return {};  // The runtime's PMIx is older than ferry's.
}

}  // namespace ferry::modex
