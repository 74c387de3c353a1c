// The internal headers of Open MPI's MPI layer, which a PML needs and a BTL does not.
#pragma once

#include "../opal.hpp"

#if OPAL_MAJOR_VERSION < 5
// Its casts are valid only in C.
#undef OPAL_ATOMIC_COMPARE_EXCHANGE_STRONG_PTR
#define OPAL_ATOMIC_COMPARE_EXCHANGE_STRONG_PTR(address, expected, value) \
    opal_thread_compare_exchange_strong_ptr((volatile std::intptr_t*)(address), (expected), (value))
#else
// communicator.h passes it a `void*` for its `void**`.
extern "C" {
#include <opal/class/opal_hash_table.h>
}
inline int opal_hash_table_get_value_ptr(opal_hash_table_t* table, const void* key,
                                         std::size_t size, void* value) {
    return opal_hash_table_get_value_ptr(table, key, size, static_cast<void**>(value));
}
#endif

extern "C" {
#include <ompi/communicator/communicator.h>
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/mca/bml/base/base.h>
#include <ompi/mca/pml/base/base.h>
#include <ompi/mca/pml/base/pml_base_bsend.h>
#include <ompi/mca/pml/pml.h>
#include <ompi/message/message.h>
#include <opal/mca/btl/base/base.h>
}
