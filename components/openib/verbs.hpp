// Owners of libibverbs' objects.
#pragma once

#include <fcntl.h>
#include <infiniband/verbs.h>

#include <ferry/component.hpp>

namespace ferry::openib {

template <auto Destroy>
struct Destroyer {
    template <typename Object>
    void operator()(Object* object) const noexcept {
        Destroy(object);
    }
};
template <typename Object, auto Destroy>
using Owner = std::unique_ptr<Object, Destroyer<Destroy>>;

using DeviceContext = Owner<ibv_context, ibv_close_device>;
using MemoryRegion = Owner<ibv_mr, ibv_dereg_mr>;

/// Throws, naming the call, if it has made nothing.
template <typename Object>
Object* made(Object* object, const char* call) {
    if (object == nullptr) throw std::system_error(last_error(), call);
    return object;
}

/// One of libibverbs' descriptors. While this lives, it does not block, and a fork closes it.
class Borrowed {
public:
    explicit Borrowed(int number) noexcept
        : descriptor_(Descriptor::open([number] { return number; })) {
        fcntl(number, F_SETFL, O_NONBLOCK);
    }
    Borrowed(const Borrowed&) = delete;
    Borrowed& operator=(const Borrowed&) = delete;
    ~Borrowed() { descriptor_.disown(); }

private:
    Descriptor descriptor_;
};

}  // namespace ferry::openib
