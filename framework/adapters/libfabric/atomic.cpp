// The calls of fi_atomic(3). Ferry updates one value of 4 or 8 bytes at a time.
#include "endpoint.hpp"

namespace ferry::libfabric {
namespace {

enum class Form { plain, fetching, comparing };

std::uint32_t size_of(fi_datatype type) noexcept {
    if (type == FI_INT32 || type == FI_UINT32 || type == FI_FLOAT) return 4;
    return type == FI_INT64 || type == FI_UINT64 || type == FI_DOUBLE ? 8 : 0;
}

// Nothing if ferry has no operation with the same effect.
std::optional<ferry_atomic_op> translate(fi_datatype type, fi_op op, Form form) noexcept {
    if (size_of(type) == 0 || (op == FI_CSWAP) != (form == Form::comparing)) return std::nullopt;
    if (op == FI_ATOMIC_WRITE) return FERRY_SWAP;
    if (op == FI_ATOMIC_READ)
        return form == Form::fetching ? std::optional(FERRY_OR) : std::nullopt;
    if (type == FI_FLOAT || type == FI_DOUBLE) return std::nullopt;
    const bool is_signed = type == FI_INT32 || type == FI_INT64;
    switch (op) {
        case FI_SUM: return FERRY_ADD;
        case FI_BAND: return FERRY_AND;
        case FI_BOR: return FERRY_OR;
        case FI_BXOR: return FERRY_XOR;
        case FI_LAND: return FERRY_LOGICAL_AND;
        case FI_LOR: return FERRY_LOGICAL_OR;
        case FI_LXOR: return FERRY_LOGICAL_XOR;
        case FI_CSWAP: return FERRY_COMPARE_SWAP;
        case FI_MIN: return is_signed ? std::optional(FERRY_MIN) : std::nullopt;
        case FI_MAX: return is_signed ? std::optional(FERRY_MAX) : std::nullopt;
        default: return std::nullopt;
    }
}

template <Form Kind>
int is_valid(fid_ep* /*endpoint*/, fi_datatype type, fi_op op, std::size_t* count) noexcept {
    if (!translate(type, op, Kind)) return -FI_EOPNOTSUPP;
    *count = 1;
    return 0;
}

/// The buffers that some forms have beside the operand. Each list is empty in the others.
struct Extras {
    std::span<const fi_ioc> compare{};
    std::span<const fi_ioc> result{};
};

bool is_one_value(std::span<const fi_ioc> pieces) noexcept {
    return pieces.size() == 1 && pieces[0].count == 1;
}

ssize_t start_atomic(fid_ep* handle, Form form, const fi_msg_atomic& message, const Extras& extras,
                     std::uint64_t flags) noexcept {
    if ((flags & ~one_sided_flags) != 0) return -FI_EBADFLAGS;
    const std::optional<ferry_atomic_op> op = translate(message.datatype, message.op, form);
    if (!op) return -FI_EOPNOTSUPP;
    const bool has_operand = message.op != FI_ATOMIC_READ;
    if (message.rma_iov_count != 1 ||
        (has_operand && !is_one_value({message.msg_iov, message.iov_count})) ||
        (form != Form::plain && !is_one_value(extras.result)) ||
        (form == Form::comparing && !is_one_value(extras.compare)))
        return -FI_EMSGSIZE;
    Update update{*op, size_of(message.datatype), 0, 0};
    if (has_operand) std::memcpy(&update.operand, message.msg_iov->addr, update.size);
    if (form == Form::comparing) std::memcpy(&update.compare, extras.compare[0].addr, update.size);
    void* result = form == Form::plain ? nullptr : extras.result[0].addr;
    Endpoint& endpoint = Endpoint::of(handle);
    flags |= FI_ATOMIC | (form == Form::plain ? FI_WRITE : FI_READ);
    return endpoint.post(
        0, [&] { return endpoint.one_sided.post_atomic(message, update, result, flags); });
}

/// The arguments that the calls without an fi_msg_atomic end with.
struct Target {
    fi_addr_t peer;
    std::uint64_t offset;
    std::uint64_t key;
    fi_datatype type;
    fi_op op;
    void* context;
};

ssize_t start_atomic(fid_ep* handle, Form form, std::span<const fi_ioc> operand,
                     const Extras& extras, const Target& target,
                     std::optional<std::uint64_t> flags = {}) noexcept {
    const fi_rma_ioc remote{target.offset, 1, target.key};
    return start_atomic(handle, form,
                        {operand.data(), nullptr, operand.size(), target.peer, &remote, 1,
                         target.type, target.op, target.context, 0},
                        extras, flags.value_or(Endpoint::of(handle).tx.defaults()));
}

std::array<fi_ioc, 1> piece_at(const void* values, std::size_t count) noexcept {
    return {{{const_cast<void*>(values), count}}};
}

}  // namespace

fi_ops_atomic atomic_functions{
    .size = sizeof(fi_ops_atomic),
    .write =
        [](fid_ep* handle, const void* operand, std::size_t count, void* /*descriptor*/,
           fi_addr_t peer, std::uint64_t offset, std::uint64_t key, fi_datatype type, fi_op op,
           void* context) {
            return start_atomic(handle, Form::plain, piece_at(operand, count), {},
                                {peer, offset, key, type, op, context});
        },
    .writev =
        [](fid_ep* handle, const fi_ioc* operand, void** /*descriptors*/, std::size_t count,
           fi_addr_t peer, std::uint64_t offset, std::uint64_t key, fi_datatype type, fi_op op,
           void* context) {
            return start_atomic(handle, Form::plain, {operand, count}, {},
                                {peer, offset, key, type, op, context});
        },
    .writemsg =
        [](fid_ep* handle, const fi_msg_atomic* message, std::uint64_t flags) {
            return start_atomic(handle, Form::plain, *message, {},
                                Endpoint::of(handle).tx.with(flags));
        },
    .inject =
        [](fid_ep* handle, const void* operand, std::size_t count, fi_addr_t peer,
           std::uint64_t offset, std::uint64_t key, fi_datatype type, fi_op op) {
            return start_atomic(handle, Form::plain, piece_at(operand, count), {},
                                {peer, offset, key, type, op, nullptr}, 0);
        },
    .readwrite =
        [](fid_ep* handle, const void* operand, std::size_t count, void* /*descriptor*/,
           void* result, void* /*descriptor*/, fi_addr_t peer, std::uint64_t offset,
           std::uint64_t key, fi_datatype type, fi_op op, void* context) {
            return start_atomic(handle, Form::fetching, piece_at(operand, count),
                                {{}, piece_at(result, count)},
                                {peer, offset, key, type, op, context});
        },
    .readwritev =
        [](fid_ep* handle, const fi_ioc* operand, void** /*descriptors*/, std::size_t count,
           fi_ioc* result, void** /*descriptors*/, std::size_t results, fi_addr_t peer,
           std::uint64_t offset, std::uint64_t key, fi_datatype type, fi_op op, void* context) {
            return start_atomic(handle, Form::fetching, {operand, count}, {{}, {result, results}},
                                {peer, offset, key, type, op, context});
        },
    .readwritemsg =
        [](fid_ep* handle, const fi_msg_atomic* message, fi_ioc* result, void** /*descriptors*/,
           std::size_t results, std::uint64_t flags) {
            return start_atomic(handle, Form::fetching, *message, {{}, {result, results}},
                                Endpoint::of(handle).tx.with(flags));
        },
    .compwrite =
        [](fid_ep* handle, const void* operand, std::size_t count, void* /*descriptor*/,
           const void* compare, void* /*descriptor*/, void* result, void* /*descriptor*/,
           fi_addr_t peer, std::uint64_t offset, std::uint64_t key, fi_datatype type, fi_op op,
           void* context) {
            return start_atomic(handle, Form::comparing, piece_at(operand, count),
                                {piece_at(compare, count), piece_at(result, count)},
                                {peer, offset, key, type, op, context});
        },
    .compwritev =
        [](fid_ep* handle, const fi_ioc* operand, void** /*descriptors*/, std::size_t count,
           const fi_ioc* compare, void** /*descriptors*/, std::size_t compares, fi_ioc* result,
           void** /*descriptors*/, std::size_t results, fi_addr_t peer, std::uint64_t offset,
           std::uint64_t key, fi_datatype type, fi_op op, void* context) {
            return start_atomic(handle, Form::comparing, {operand, count},
                                {{compare, compares}, {result, results}},
                                {peer, offset, key, type, op, context});
        },
    .compwritemsg =
        [](fid_ep* handle, const fi_msg_atomic* message, const fi_ioc* compare,
           void** /*descriptors*/, std::size_t compares, fi_ioc* result, void** /*descriptors*/,
           std::size_t results, std::uint64_t flags) {
            return start_atomic(handle, Form::comparing, *message,
                                {{compare, compares}, {result, results}},
                                Endpoint::of(handle).tx.with(flags));
        },
    .writevalid = is_valid<Form::plain>,
    .readwritevalid = is_valid<Form::fetching>,
    .compwritevalid = is_valid<Form::comparing>};

int query_atomic(fid_domain* /*domain*/, fi_datatype type, fi_op op, fi_atomic_attr* attributes,
                 std::uint64_t flags) noexcept {
    if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) return -FI_EOPNOTSUPP;
    const Form form = flags == 0                 ? Form::plain
                      : flags == FI_FETCH_ATOMIC ? Form::fetching
                                                 : Form::comparing;
    if (!translate(type, op, form)) return -FI_EOPNOTSUPP;
    *attributes = {1, size_of(type)};
    return 0;
}

}  // namespace ferry::libfabric
