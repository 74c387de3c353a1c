#include "framework/api/configuration.hpp"

#include "framework/net/record.hpp"

namespace ferry::api {
namespace {

using Type = Parameter::Type;

// The listener is the framework's, so its parameters are declared here, under Open MPI's names.
constexpr std::array framework_parameters{
    Parameter{"btl_base_background_handlers", Type::boolean, "0",
              "Let handlers and completions run on ferry's thread while the application is away."},
    Parameter{"btl_base_connect_timeout", Type::seconds, "30",
              "How long to keep trying a host that has never answered."},
    Parameter{"btl_base_outage_timeout", Type::seconds, "900",
              "How long to wait for a silent peer that has been reached before."},
    Parameter{"btl_base_report", Type::boolean, "0", "Print each peer's counters at the close."},
    Parameter{"btl_base_thread_safe", Type::boolean, "0",
              "Let any number of threads call at once, even if the program did not ask."},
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

const char* kind_of(const Plugin* plugin) noexcept {
    if (plugin == nullptr) return "";
    if (plugin->reach == Reach::network)
        return plugin->capabilities.has_own_fabric ? "fabric" : "sockets";
    return plugin->reach == Reach::host ? "host" : "process";
}

}  // namespace

Configuration::Configuration(const ferry_options& options, const Machine& machine)
    : sources(mca::usual_sources(options)),
      parameters(mca::gather_settings(sources, notices)),
      components(parameters, machine, notices),
      nics(net::find_nics()) {
    for (const Parameter& parameter : framework_parameters) parameters.declare(parameter, notices);
    parameters.report_undeclared(notices);
    if (parameters.boolean("btl_base_warn_unsupported") && !sources.beside_open_mpi)
        parameters.report_unsupported(components.names_in_use(), notices);
    if (!parameters.boolean("btl_tcp_progress_thread")) {
        notices.warn(help::render("thread-always-on",
                                  {{"setting", parameters.describe("btl_tcp_progress_thread")}}));
    }
    if (components.best(Reach::network) != nullptr) {
        net::select_nics(nics, parameters, notices, (options.flags & FERRY_IN_OPEN_MPI) != 0);
    } else {
        for (net::Nic& nic : nics) nic.selected = false;
    }
}

void inspect(const Configuration& configuration, const ferry_inspector& inspector) {
    const auto report = [&](auto* callback, const auto& info) {
        if (callback != nullptr) callback(inspector.user, &info);
    };
    if (inspector.host != nullptr) {
        const auto [boot_id, network] = net::HostIdentity::here();
        const std::string identity = boot_id + "/" + std::to_string(network);
        inspector.host(inspector.user, net::host_name().c_str(), identity.c_str());
    }
    for (const mca::Candidate& each : configuration.components.candidates()) {
        const char* reason = each.component ? nullptr : each.unused_because.str().c_str();
        report(inspector.component,
               ferry_component_info{each.name().c_str(), each.file.path.c_str(),
                                    kind_of(each.file.plugin), each.priority, reason});
    }
    for (const net::Nic& nic : configuration.nics) {
        report(
            inspector.interface,
            ferry_interface_info{nic.name.c_str(), nic.device().c_str(), nic.subnet.text().c_str(),
                                 kind_name(nic.kind), nic.selected ? 1 : 0, nic.mtu});
    }
    for (const auto& [name, entry] : configuration.parameters.entries()) {
        report(inspector.parameter,
               ferry_parameter_info{name.c_str(), entry.value.c_str(), entry.origin.str().c_str(),
                                    entry.default_value.c_str(), entry.allowed.str().c_str(),
                                    entry.help.c_str()});
    }
    for (const auto& file : configuration.sources.files)
        report(inspector.parameter_file, *file.c_str());
    const mca::OpenMpiFiles& open_mpi = configuration.sources.open_mpi_files;
    for (const auto* files : {&open_mpi.overriding, &open_mpi.of_job, &open_mpi.of_site}) {
        for (const auto& file : *files) report(inspector.open_mpi_file, *file.c_str());
    }
}

}  // namespace ferry::api
