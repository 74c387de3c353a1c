// The parameters that belong to no component. That includes those of the listener, though they have
// Open MPI's names, btl_tcp_*.
#pragma once

#include <ferry/component.hpp>

namespace ferry::mca {

using Type = Parameter::Type;

// Each component gets these two as btl_<component>_<name>, with a default of its own.
inline constexpr Parameter priority_parameter{
    "priority", Type::integer,
    "",         "Of the components that can reach a peer, the highest is tried first.",
    0,          100};
inline constexpr Parameter eager_limit_parameter{
    "eager_limit",
    Type::integer,
    "",
    "The longest payload that a runtime should send as a message.",
    1024,
    65536};

inline constexpr std::array framework_parameters{
    Parameter{
        "btl_base_background_handlers", Type::boolean, "0",
        "Let handlers and completions run on ferry's thread while the program is not polling."},
    Parameter{"btl_base_batch_size", Type::integer, "262144",
              "How many bytes of a burst of sends may share a write. 0 writes each at once.", 0,
              262144},
    Parameter{"btl_base_buffer_pool_size", Type::integer, "131072",
              "Once other network peers hold so many bytes of buffers, a peer's are not kept.", 0,
              std::int64_t{1} << 40},
    Parameter{"btl_base_connect_timeout", Type::seconds, "30",
              "How long to keep trying a host that has never answered."},
    Parameter{"btl_base_credit_pool_size", Type::integer, "33554432",
              "How many bytes of unhandled messages a rank allows all its network peers together.",
              0, std::int64_t{1} << 40},
    Parameter{"btl_base_log", Type::text, "",
              "Where to log faults as JSON: syslog, or a file. %j is the job, %h the host, %r the "
              "rank and %u the user."},
    Parameter{"btl_base_outage_timeout", Type::seconds, "900",
              "How long to wait for a silent peer that has been reached before."},
    Parameter{"btl_base_report", Type::boolean, "0", "Print the counters at the close."},
    Parameter{"btl_base_report_peers", Type::integer, "16",
              "With more peers than this, that report lists only a few that have had faults.", 0,
              std::int64_t{1} << 32},
    Parameter{"btl_base_striping", Type::boolean, "1",
              "Stripe large puts and gets over all rails."},
    Parameter{"btl_base_thread_safe", Type::boolean, "0",
              "Let any number of threads call at once, even if the program did not ask."},
    Parameter{
        "btl_base_unexpected_limit", Type::integer, "268435456",
        "How many bytes of tagged messages may wait for their receives, shared among the peers.", 0,
        std::int64_t{1} << 50},
    Parameter{"btl_base_verbose", Type::integer, "0",
              "Above 0, log how each peer is reached and why, and each retry and refusal.", 0, 100},
    Parameter{"btl_base_warn_unsupported", Type::boolean, "1",
              "Report the settings of Open MPI's BTLs that ferry lacks."},
    Parameter{"btl_tcp_if_include", Type::text, "",
              "Use only these interfaces or subnets, such as eth0,ib*,10.1.0.0/16."},
    Parameter{"btl_tcp_if_exclude", Type::text, "", "Use all but these interfaces or subnets."},
    Parameter{"btl_tcp_port_min_v4", Type::integer, "0",
              "The lowest port to listen on, for IPv4 and IPv6 alike. 0 lets the system choose.", 0,
              65535},
    Parameter{"btl_tcp_port_range_v4", Type::integer, "0",
              "How many ports to try, from the lowest. Each process needs one. 0 for all.", 0,
              65535},
    Parameter{.name = "btl_tcp_source_check",
              .type = Type::choice,
              .default_value = "relaxed",
              .help = "Strict refuses a peer that connects from an address that it did not "
                      "publish, as it does behind NAT.",
              .choices = "relaxed,strict"},
    Parameter{"btl_tcp_progress_thread", Type::boolean, "1",
              "Accepted for launch lines written for Open MPI. The thread is always on."},
};

}  // namespace ferry::mca
