// How each kind of adapter answers, for the shim to make soft-RoCE answer likewise.
#pragma once

#include <cstdint>
#include <vector>

namespace ferry::test {

struct Profile {
    std::uint32_t vendor = 0;  ///< 0 leaves soft-RoCE as it is.
    bool is_infiniband = false;
    std::uint32_t max_inline = UINT32_MAX;
    bool has_srq = true;
    bool has_ib_transport = true;
    /// A local scatter entry of up to this size must have the memory's real address.
    std::uint32_t dereferences_up_to = 0;
    bool reports_last_wqe = false;
    std::vector<std::uint16_t> pkeys{0xffff};
};

inline const Profile mlx5_roce{
    .vendor = 0x02c9, .dereferences_up_to = 64, .reports_last_wqe = true};
inline const Profile mlx5_infiniband{
    .vendor = 0x02c9, .is_infiniband = true, .dereferences_up_to = 64, .reports_last_wqe = true};
inline const Profile bnxt_re{.vendor = 0x14e4, .max_inline = 96};
inline const Profile irdma{.vendor = 0x8086, .max_inline = 101, .has_srq = false};
inline const Profile hfi1{
    .vendor = 0x1175, .is_infiniband = true, .max_inline = 0, .dereferences_up_to = UINT32_MAX};
inline const Profile efa{.vendor = 0x1d0f, .has_srq = false, .has_ib_transport = false};

}  // namespace ferry::test
