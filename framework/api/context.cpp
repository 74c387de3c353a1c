#include "framework/api/context.hpp"

#include <sodium.h>

#include "framework/api/counter_report.hpp"
#include "framework/net/keys.hpp"
#include "framework/wireup/explain/diagnosis.hpp"

namespace ferry::api {

Context::Context(const ferry_options& options, std::shared_ptr<Log> log)
    : log_(std::move(log)),
      address_((options.flags & FERRY_NO_MODEX) != 0
                   ? std::optional(net::ContactAddress(options.rank))
                   : std::nullopt),
      modex_client_(options, address_, *log_),
      placement_(host_topology(membership().topology), membership().local_size),
      configuration_(options, placement_),
      record_(listen_and_publish()),
      commands_(std::make_shared<wireup::CmCommandQueue>()),
      worker_({record_.name, configuration_.components.best(Reach::process),
               configuration_.parameters.describe("btl"), *commands_, *log_,
               configuration_.parameters.boolean("btl_base_background_handlers"),
               configuration_.components.in_use(), may_need_the_network(), session_settings()},
              lock_mode(options)),
      waiter_(worker_, membership().local_size, *log_),
      loop_([this](const char* what) { worker_.on_exception(what); }),
      wireup_({loop_, configuration_.components, configuration_.parameters.describe("btl"), *log_,
               modex_client_, commands_,
               [this](wireup::CmEvent event) { worker_.post(std::move(event)); }},
              connection_manager_settings(), std::move(listeners_.sockets)),
      async_progress_(loop_, worker_) {
    worker_.add_job(membership().job, membership().size);
    loop_.start([this] { placement_.bind_thread(); });
}

Context::~Context() {
    wireup_.stop();
    loop_.join();
}

Status Context::close() {
    {
        const poll::BiasedLock::OwnerGuard guard(worker_.lock());
        for (tagged::Matcher& matcher : matchers_) matcher.close();
    }
    worker_.begin_close();
    Status status = FERRY_AGAIN;
    auto is_closed = [&] { return (status = worker_.close_status()) != FERRY_AGAIN; };
    const auto ask = [](void* condition) -> int {
        return (*static_cast<decltype(is_closed)*>(condition))();
    };
    waiter_.wait(ask, &is_closed, forever);
    if (configuration_.parameters.boolean("btl_base_report")) report_counters();
    return status;
}

worker::Endpoint* Context::endpoint_at(const net::ContactAddress& address) {
    const Name name = address.name();
    if (name != record_.name)
        commands_->post({name, wireup::CmCommand::AddAddress{address.encode()}});
    worker_.add_job(name.job, name.rank + 1);
    return worker_.endpoint(name);
}

tagged::Matcher& Context::open_matcher(Tag handler_tag) {
    const poll::BiasedLock::OwnerGuard guard(worker_.lock());
    const auto overlaps = [&](const tagged::Matcher& other) {
        return std::abs(other.handler_tag() - handler_tag) < 2;
    };
    if (handler_tag == UINT8_MAX || matchers_.size() == worker::max_upper_layers ||
        std::ranges::any_of(matchers_, overlaps))
        throw Error(FERRY_INVALID);
    // In a large job, an even share would be less than one exchange between neighbours needs.
    constexpr std::uint64_t least_share = 1 << 20;
    const auto limit =
        std::uint64_t(configuration_.parameters.integer("btl_base_unexpected_limit"));
    const std::uint64_t credit = std::max(limit / membership().size, std::min(limit, least_share));
    return matchers_.emplace_back(worker_, matchers_.size(),
                                  tagged::MatcherSettings{handler_tag, eager_limit(), credit});
}

Status Context::survey(std::span<ferry_endpoint* const> peers, Duration timeout,
                       ferry_path_handler* found, void* user) {
    const Time deadline = Clock::now() + timeout;
    std::vector<Name> names;
    for (ferry_endpoint* peer : peers)
        names.push_back(static_cast<worker::Endpoint*>(peer)->name());
    // A record that never arrives must leave time to dial the other peers.
    const auto records = modex_client_.fetch(names, deadline - timeout / 2);
    const auto survey = std::make_shared<wireup::Survey>(wireup_.settings());
    for (std::size_t i = 0; i < peers.size(); ++i) {
        if (records[i]) survey->add(peers[i], *records[i]);
    }
    const std::future<void> finished = survey->finished.get_future();
    commands_->post({{}, wireup::CmCommand::StartSurvey{survey, deadline - Clock::now()}});
    finished.wait();
    survey->report(found, user);
    return std::ranges::all_of(records, &std::optional<net::ModexRecord>::has_value)
               ? FERRY_DONE
               : FERRY_UNREACHABLE;
}

std::size_t Context::eager_limit() const noexcept {
    const mca::Candidate* best =
        configuration_.components.best(may_need_the_network() ? Reach::network : Reach::host);
    return best == nullptr ? Plugin{}.eager_limit : best->eager_limit;
}

void Context::report_counters() {
    const poll::BiasedLock::OwnerGuard guard(worker_.lock());
    log_->say(
        counter_report(worker_, strangers(),
                       std::size_t(configuration_.parameters.integer("btl_base_report_peers"))));
}

void Context::start_event_log(const net::ModexRecord& self) {
    const std::string_view setting = configuration_.parameters.text("btl_base_log");
    if (setting.empty()) return;
    const EventLog::Origin origin{local_job_name(self.name), self.name.rank, self.host_name};
    if (auto destination = EventLog::destination_of(mca::expand_home(setting), origin)) {
        log_->start_events(std::move(*destination), origin, std::hash<std::string>()(origin.job));
    } else {
        configuration_.notices.error(help::render(
            "log-placeholder", {{"setting", configuration_.parameters.describe("btl_base_log")}}));
    }
}

// A rank that cannot open publishes too, with no components, so that its peers need not wait.
net::ModexRecord Context::listen_and_publish() {
    mca::Notices& notices = configuration_.notices;
    const mca::Components& components = configuration_.components;
    net::ModexRecord record{modex_client_.self(), net::host_name(), net::HostIdentity::here()};
    log_->set_prefix(wireup::describe(record.name, record.host_name, record.name),
                     configuration_.parameters.integer("btl_base_verbose") > 0);
    start_event_log(record);

    if (address_) {
        record.key = address_->key();
        record.host = net::ContactAddress::hash_of(record.host);
        listeners_.listen_on_host(address_->socket_name());
    } else {
        net::fill_randomly(record.key);
        if (notices.status() == FERRY_DONE && components.best(Reach::host) != nullptr)
            listeners_.listen_on_host();
    }
    if (notices.status() == FERRY_DONE && components.best(Reach::network) != nullptr) {
        listeners_.listen_on_network(configuration_.nics, configuration_.parameters,
                                     record.name.rank, notices);
    }
    if (notices.status() == FERRY_DONE) {
        record.components = components.names_in_use();
        record.socket_name = listeners_.socket_name;
        record.port = listeners_.port;
        record.addresses = net::addresses_to_publish(configuration_.nics);
        if (const mca::Candidate* rdma = components.with_fabric()) {
            const Bytes address = rdma->component->fabric()->address();
            record.fabric = {rdma->name(), {address.begin(), address.end()}};
        }
    }
    if (address_) {
        record.addresses.resize(
            std::min(record.addresses.size(), wireup::max_introduced_addresses));
        address_->set_location(record);
    }
    modex_client_.publish(record, notices);
    check(notices.status());
    return record;
}

wireup::CmSettings Context::connection_manager_settings() const {
    const mca::Parameters& parameters = configuration_.parameters;
    std::vector<net::Transport> transports;
    for (const mca::Candidate* each : configuration_.components.in_use()) {
        if (each->reach() != Reach::process)
            transports.push_back({each->name(), each->reach(), each->file.plugin->capabilities});
    }
    const auto timeout = [&](std::string_view name) {
        return std::chrono::duration_cast<Duration>(parameters.seconds(name));
    };
    return {.self = record_,
            .transports = std::move(transports),
            .nics = configuration_.nics,
            .timeouts = {timeout("btl_base_connect_timeout"), timeout("btl_base_outage_timeout")},
            .strict_source = parameters.text("btl_tcp_source_check") == "strict",
            .seed = randombytes_random(),
            .has_modex = !address_};
}

worker::SessionSettings Context::session_settings() const {
    const mca::Parameters& parameters = configuration_.parameters;
    return {std::size_t(parameters.integer("btl_base_batch_size")),
            std::size_t(parameters.integer("btl_base_buffer_pool_size")),
            std::size_t(parameters.integer("btl_base_credit_pool_size")),
            parameters.boolean("btl_base_striping"), membership().local_size};
}

poll::BiasedLock::Mode Context::lock_mode(const ferry_options& options) const {
    using enum poll::BiasedLock::Mode;
    const mca::Parameters& parameters = configuration_.parameters;
    if (!has_membarrier_ || parameters.boolean("btl_base_background_handlers")) return unbiased;
    const bool is_thread_safe =
        (options.flags & FERRY_THREAD_SAFE) != 0 || parameters.boolean("btl_base_thread_safe");
    return is_thread_safe ? thread_safe : serialized;
}

// Registering a region pins it, which a job that uses only shared memory should not pay for.
bool Context::may_need_the_network() const noexcept {
    return membership().local_size != membership().size ||
           configuration_.components.best(Reach::host) == nullptr;
}

}  // namespace ferry::api
