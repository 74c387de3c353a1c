#include "opal_modex.hpp"

#include <cstdio>
#include <cstring>

extern "C" {
#include <opal/mca/pmix/pmix.h>
}

namespace ferry::openmpi {
namespace {

constexpr const char* record_key = "ferry.record";

template <typename Object>
using Owned = std::unique_ptr<Object, decltype([](Object* object) { OBJ_RELEASE(object); })>;
using OwnedValue = Owned<opal_value_t>;

// Null if there is none. It may block.
OwnedValue get_value(opal_vpid_t rank, const char* key, opal_data_type_t type) noexcept {
    const opal_process_name_t name{OPAL_PROC_MY_NAME.jobid, rank};
    opal_value_t* value = nullptr;
    if (opal_pmix.get(&name, key, nullptr, &value) != OPAL_SUCCESS) return {};
    OwnedValue owner(value);
    return owner && owner->type == type ? std::move(owner) : nullptr;
}

std::uint32_t job_size() {
    const OwnedValue size = get_value(OPAL_VPID_WILDCARD, OPAL_PMIX_JOB_SIZE, OPAL_UINT32);
    if (size) return size->data.uint32;
    std::fputs(
        "ferry: This rank cannot join its job: the launcher has not told Open MPI the job's "
        "size.\n  Start the job with mpirun, or with srun --mpi=pmix.\n",
        stderr);
    throw std::runtime_error(OPAL_PMIX_JOB_SIZE);
}

// The clients of PMI-1 and PMI-2 leave the function out, or return an error from it.
bool has_asynchronous_get() noexcept {
    return opal_pmix.get_nb != nullptr &&
           opal_pmix.get_nb(nullptr, OPAL_PMIX_RANK, nullptr, nullptr, nullptr) == OPAL_SUCCESS;
}

int publish_record(void* /*user*/, const void* record, std::size_t size) noexcept {
    int status = OPAL_SUCCESS;
    OPAL_MODEX_SEND_STRING(status, OPAL_PMIX_GLOBAL, const_cast<char*>(record_key), record,
                           std::int32_t(size));
    return status;
}

void pass_record_on(int status, opal_value_t* value, void* lookup) noexcept {
    const bool found =
        status == OPAL_SUCCESS && value != nullptr && value->type == OPAL_BYTE_OBJECT;
    ferry_lookup_answer(static_cast<ferry_lookup*>(lookup), found ? value->data.bo.bytes : nullptr,
                        found ? std::size_t(value->data.bo.size) : 0);
}

void start_get(const opal_process_name_t& name, ferry_lookup* lookup) noexcept {
    // Without this timeout, the server gives up on a rank that has not committed within 2 s.
    const OwnedValue patience(OBJ_NEW(opal_value_t));
    const Owned<opal_list_t> directives(OBJ_NEW(opal_list_t));
    patience->key = strdup(OPAL_PMIX_TIMEOUT);
    patience->type = OPAL_INT;
    patience->data.integer = 60;
    opal_list_append(directives.get(), &patience->super);
    const int status =
        opal_pmix.get_nb(&name, record_key, directives.get(), pass_record_on, lookup);
    opal_list_remove_first(directives.get());
    if (status != OPAL_SUCCESS) pass_record_on(status, nullptr, lookup);
}

}  // namespace

OpalModex::OpalModex()
    : job_(namespace_of(OPAL_PROC_MY_NAME.jobid)), is_asynchronous_(has_asynchronous_get()) {
    callbacks_.job = job_.c_str();
    callbacks_.rank = OPAL_PROC_MY_NAME.vpid;
    callbacks_.size = job_size();
    callbacks_.local_size = std::uint32_t(opal_process_info.num_local_peers + 1);
    callbacks_.user = this;
    callbacks_.publish = publish_record;
    callbacks_.lookup = [](void* user, const char* job, std::uint32_t rank, ferry_lookup* lookup) {
        static_cast<const OpalModex*>(user)->look_up({job_named(job), rank}, lookup);
    };
}

// A blocking client is not thread-safe, and a peer may dial in while this rank computes. So every
// record is fetched now.
void OpalModex::after_fence() {
    if (is_asynchronous_) return;
    records_.resize(callbacks_.size);
    for (opal_vpid_t rank = 0; rank < callbacks_.size; ++rank) {
        if (const OwnedValue record = get_value(rank, record_key, OPAL_BYTE_OBJECT)) {
            records_[rank].assign(reinterpret_cast<const char*>(record->data.bo.bytes),
                                  std::size_t(record->data.bo.size));
        }
    }
    has_records_.store(true, std::memory_order_release);
}

void OpalModex::look_up(const opal_process_name_t& name, ferry_lookup* lookup) const noexcept {
    if (is_asynchronous_) return start_get(name, lookup);
    if (!has_records_.load(std::memory_order_acquire) || name.jobid != OPAL_PROC_MY_NAME.jobid ||
        name.vpid >= records_.size()) {
        return ferry_lookup_answer(lookup, nullptr, 0);
    }
    ferry_lookup_answer(lookup, records_[name.vpid].data(), records_[name.vpid].size());
}

}  // namespace ferry::openmpi
