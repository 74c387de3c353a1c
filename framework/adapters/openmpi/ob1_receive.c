/* Finds the receive request behind one of ob1's gets. In C, since the headers for requests are not
 * valid C++. */
#include <ompi_config.h>
/* Open MPI's other headers need that one first. */
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/mca/pml/base/pml_base_request.h>
#include <stddef.h>
#include <stdint.h>

/* The end of mca_pml_ob1_rdma_frag_t. A get is given a pointer to its last member. */
struct rdma_frag_tail {
    const mca_pml_base_request_t* request;
    uint32_t retries;
    void* callback;
    uint64_t offset;
    const void* local_address;
    void* local_handle;
    uint64_t remote_address;
    uint8_t remote_handle[];
};

size_t ferry_ob1_receive_capacity(const void* remote_handle, uint64_t remote_address,
                                  const void* local_address) {
    const struct rdma_frag_tail* frag =
        (const void*)((const char*)remote_handle - offsetof(struct rdma_frag_tail, remote_handle));
    if (frag->remote_address != remote_address || frag->local_address != local_address ||
        frag->offset != 0 || frag->request == NULL ||
        mca_pml_base_request_t_class.cls_sizeof != sizeof(mca_pml_base_request_t)) {
        return SIZE_MAX;
    }
    return frag->request->req_count * frag->request->req_datatype->super.size;
}
