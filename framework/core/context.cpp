#include "framework/core/context.hpp"

#include <sodium.h>

#include "framework/wireup/diagnosis.hpp"

namespace ferry::core {

Context::Context(const ferry_options& options, std::shared_ptr<Log> log)
    : log_(std::move(log)),
      exchange_(options, *log_),
      placement_(host_topology(membership().topology)),
      configuration_(options, placement_),
      record_(listen_and_publish()),
      errands_(std::make_shared<Errands>()),
      engine_({record_.name, configuration_.components.best(Reach::process),
               configuration_.parameters.describe("btl"), *errands_, *log_,
               configuration_.parameters.boolean("btl_base_background_handlers"),
               configuration_.components.in_use(), may_need_the_network()},
              (options.flags & FERRY_THREAD_SAFE) != 0 ||
                  configuration_.parameters.boolean("btl_base_thread_safe") || !has_membarrier_),
      waiter_(engine_, membership().local_size, *log_),
      loop_([this](const char* what) { engine_.fail(what); }),
      wireup_({loop_, configuration_.components, configuration_.parameters.describe("btl"), *log_,
               [this](const wireup::Name& name) { look_up(name); },
               [this](const std::string& job) { inquire_about(job); },
               [this](wireup::News news) { engine_.tell(std::move(news)); }},
              switchboard_settings(), std::move(listeners_.sockets)),
      stand_in_(loop_, engine_),
      errands_arrived_(loop_, [this] { run_errands(); }) {
    engine_.add_job(membership().job, membership().size);
    errands_arrived_.when_readable(errands_->bell.descriptor());
    loop_.start([this] { placement_.move_thread(); });
}

Context::~Context() {
    stopping_.store(true, std::memory_order_relaxed);
    errands_->bell.ring();
    loop_.join();
}

Status Context::close() {
    engine_.begin_close();
    Status status = FERRY_AGAIN;
    auto is_closed = [&] { return (status = engine_.close_status()) != FERRY_AGAIN; };
    const auto ask = [](void* condition) -> int {
        return (*static_cast<decltype(is_closed)*>(condition))();
    };
    waiter_.wait(ask, &is_closed, forever);
    if (configuration_.parameters.boolean("btl_base_report")) report_counters();
    return status;
}

std::size_t Context::eager_limit() const noexcept {
    const mca::Candidate* best =
        configuration_.components.best(may_need_the_network() ? Reach::network : Reach::host);
    return best == nullptr ? Plugin{}.eager_limit : best->file.plugin->eager_limit;
}

void Context::report_counters() {
    std::vector<help::Text> lines;
    engine_.for_each_endpoint([&](const Endpoint& endpoint) {
        const ferry_counters& counted = endpoint.counters();
        if (*counted.component == '\0' && counted.retries + counted.refused == 0) return;
        lines.push_back(help::render(
            "report-peer", {{"peer", wireup::describe(endpoint.name(), "", record_.name)},
                            {"component", *counted.component == '\0' ? "-" : counted.component},
                            {"messages_sent", counted.messages_sent},
                            {"bytes_sent", counted.bytes_sent},
                            {"messages_received", counted.messages_received},
                            {"bytes_received", counted.bytes_received},
                            {"operations", counted.operations},
                            {"operation_bytes", counted.operation_bytes},
                            {"retries", counted.retries},
                            {"resumes", counted.resumes},
                            {"refused", counted.refused},
                            {"extra_links", counted.extra_links},
                            {"striped_bytes", counted.striped_bytes}}));
    });
    log_->say(help::render("report",
                           {{"strangers", strangers()}, {"peers", help::Text::join(lines, "\n")}}));
}

// A rank that cannot open publishes too, with no components, so that its peers need not wait.
wireup::Record Context::listen_and_publish() {
    mca::Notices& notices = configuration_.notices;
    const mca::Components& components = configuration_.components;
    wireup::Record record{exchange_.self(), wireup::host_name(), wireup::HostIdentity::here()};
    log_->introduce(wireup::describe(record.name, record.host_name, record.name),
                    configuration_.parameters.integer("btl_base_verbose") > 0);

    if (sodium_init() < 0) throw std::runtime_error("libsodium cannot start");
    randombytes_buf(record.key.data(), record.key.size());
    if (notices.status() == FERRY_DONE && components.best(Reach::host) != nullptr) {
        listeners_.listen_on_host();
    }
    if (notices.status() == FERRY_DONE && components.best(Reach::network) != nullptr) {
        listeners_.listen_on_network(configuration_.nics, configuration_.parameters,
                                     record.name.rank, notices);
    }
    if (notices.status() == FERRY_DONE) {
        for (const mca::Candidate* each : components.in_use())
            record.components.push_back(each->name());
        record.socket_name = listeners_.socket_name;
        record.port = listeners_.port;
        record.addresses = wireup::addresses_to_publish(configuration_.nics);
    }
    exchange_.publish(record, notices);
    check(notices.status());
    return record;
}

wireup::Switchboard::Settings Context::switchboard_settings() const {
    const mca::Parameters& parameters = configuration_.parameters;
    std::vector<wireup::Carrier> carriers;
    for (const mca::Candidate* each : configuration_.components.in_use()) {
        if (each->reach() != Reach::process)
            carriers.push_back({each->name(), each->reach(), each->file.plugin->uses_socket});
    }
    const auto timeout = [&](std::string_view name) {
        return std::chrono::duration_cast<wireup::Duration>(parameters.seconds(name));
    };
    return {.self = record_,
            .carriers = std::move(carriers),
            .nics = configuration_.nics,
            .patience = {timeout("btl_base_connect_timeout"), timeout("btl_base_outage_timeout")},
            .strict_source = parameters.text("btl_tcp_source_check") == "strict",
            .seed = randombytes_random()};
}

// Exposing a region pins it, which a job that has only shared memory to use should not pay for.
bool Context::may_need_the_network() const noexcept {
    return membership().local_size != membership().size ||
           configuration_.components.best(Reach::host) == nullptr;
}

void Context::look_up(const wireup::Name& name) {
    exchange_.look_up(name, [name, weak = std::weak_ptr(errands_)](Bytes bytes) {
        const std::shared_ptr<Errands> errands = weak.lock();
        if (!errands) return;
        errands->post([name, record = std::vector(bytes.begin(), bytes.end())](
                          wireup::Switchboard& board, wireup::Time now) {
            board.on_record(name, record, now);
        });
    });
}

void Context::inquire_about(const std::string& job) {
    exchange_.inquire_about(job, [job, errands = errands_](std::uint32_t size) {
        errands->post([job, size](wireup::Switchboard& board, wireup::Time now) {
            board.add_job(job, size, now);
        });
    });
}

void Context::run_errands() {
    errands_arrived_.when_readable(errands_->bell.descriptor());
    errands_->bell.clear();
    if (stopping_.load(std::memory_order_relaxed)) return loop_.stop();
    wireup_.feed([this](wireup::Switchboard& board, wireup::Time now) {
        errands_->mailbox.collect([&](const Errands::Errand& errand) { errand(board, now); });
    });
}

}  // namespace ferry::core
