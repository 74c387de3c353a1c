// The sm component: each end makes an inbox, and passes it over the socket that wire-up has
// checked.
#include <sys/mman.h>

#include "channel.hpp"

namespace ferry::sm {
namespace {

class SmJoint final : public Joint {
public:
    explicit SmJoint(bool leads) noexcept : leads_(leads) {}

    std::error_code greet(Greeting& mine) noexcept override {
        return create_inbox(ours_, mine.descriptor);
    }
    std::error_code meet(Greeting theirs) noexcept override {
        return map_inbox(theirs_, theirs.descriptor);
    }
    Link finish(Descriptor socket) noexcept override {
        return try_make<SmChannel>(std::move(socket), std::move(ours_), std::move(theirs_), leads_);
    }

private:
    bool leads_;
    SharedInbox ours_;
    SharedInbox theirs_;
};

class SmComponent final : public Component {
public:
    const char* open(const Values& /*values*/) noexcept override {
        const Descriptor trial =
            Descriptor::open([] { return memfd_create("ferry-sm", MFD_CLOEXEC); });
        const bool forbidden = !trial && (errno == ENOSYS || errno == EPERM || errno == EACCES);
        return forbidden ? "this system does not allow memfd_create" : nullptr;
    }
    std::unique_ptr<Joint> join(bool leads) noexcept override { return try_make<SmJoint>(leads); }
};

}  // namespace
}  // namespace ferry::sm

const ferry::Plugin ferry_plugin{
    .reach = ferry::Reach::host,
    .priority = 60,
    .make = ferry::make_component<ferry::sm::SmComponent>,
};
