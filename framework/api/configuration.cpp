#include "framework/api/configuration.hpp"

#include "framework/mca/framework_parameters.hpp"
#include "framework/net/modex_record.hpp"

namespace ferry::api {
namespace {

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
    for (const Parameter& parameter : mca::framework_parameters)
        parameters.declare(parameter, notices);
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
