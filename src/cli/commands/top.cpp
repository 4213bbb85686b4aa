#include <thread>

#include "cli/commands/commands.h"
#include "cli/commands/rendezvous_arguments.h"
#include "cli/host/console.h"
#include "cli/top/exporter.h"
#include "cli/top/json.h"
#include "cli/top/prometheus.h"
#include "cli/top/screen.h"
#include "cli/top/table.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kTopExamples = R"(Examples:
  nccl-ucx top                                      this host's jobs, live; q ends it
  srun --overlap --jobid 4711 nccl-ucx top --once   all hosts of a job, and whom they wait for
  nccl-ucx top --json --strict                      exit with 1 if a link or rank stands out
  nccl-ucx top --prometheus --listen 9642           serve this host's metrics on loopback)";

constexpr int kMetricsPort = 9642;

class TopCommand final : public Command {
 public:
  explicit TopCommand(CLI::App& program)
      : Command(program, "top", "Show running jobs, and the link or rank that holds them up", kTopExamples) {
    app.add_flag("--once", once_, "Print one table and exit");
    addNumber(app, "-d,--interval", interval_, "Measure over N seconds (default: 3)", 1, 3600, parseSeconds);
    auto* rows = addNumber(app, "--rows", rows_, "Show the N worst links (default: 20)", 1, 1'000'000);
    addJobOption(app, job_, "Only the job with this id");
    rendezvous_.exclude(app.add_flag("--local", local_, "Only this host, even under a launcher"));
    addNumber(app, "-T,--timeout", timeout_, "Leave out a host that is silent for N seconds (default: 20)", 1,
              86400, parseSeconds);
    auto* prometheus = app.add_flag("--prometheus", prometheus_, "Print this host's metrics for Prometheus");
    rendezvous_.exclude(prometheus->excludes(rows));
    app.add_option("--listen", listen_, "Serve them instead, on loopback unless ADDRESS is given")
        ->type_name("[ADDRESS:]PORT")
        ->needs(prometheus)
        ->excludes("--once", "--strict");
  }

  std::optional<Launch> findLaunch() const override {
    return local_ || prometheus_ ? std::nullopt : rendezvous_.findLaunch();
  }

  void prepare() override {
    if (json && prometheus_) throw UsageError("give either --json or --prometheus");
    if (app.count("--listen") > 0) {
      endpoint_ = parseEndpoint(listen_, kMetricsPort);
      if (endpoint_->host.empty()) endpoint_->host = "127.0.0.1";
    }
    rendezvous_.check(launch);
    secret_ = rendezvous_.readSecret();
  }

  void run() override {
    const std::chrono::seconds interval(interval_);
    std::optional<Rendezvous> rendezvous;
    if (launch) rendezvous = {*launch, rendezvous_.address(), secret_, std::chrono::seconds(timeout_)};
    if (rendezvous && rendezvous->launch.rank > 0) return top::serveRankZero(*rendezvous, interval);

    top::Cluster cluster(rendezvous, job_);
    if (endpoint_) return top::serveMetrics(*endpoint_, interval, [&] { return nextPage(cluster); });
    if (once_ || json || prometheus_) {
      std::this_thread::sleep_for(interval);
      if (prometheus_) {
        std::fputs(nextPage(cluster).c_str(), stdout);
      } else {
        view_ = cluster.look();
        for (const std::string& line : top::tabulate(view_, rows_, SIZE_MAX)) console::print(line);
      }
    } else {
      watch(cluster, interval);
    }
    if (!strict) return;
    for (const top::Finding& finding : view_.findings) console::warn(finding.text);
  }

  void addJson(Json& document) const override { top::addJson(view_, document); }

 private:
  std::string nextPage(top::Cluster& cluster) {
    const bool wasConfined = !view_.confinedHosts.empty();
    view_ = cluster.look();
    if (!wasConfined && !view_.confinedHosts.empty()) console::note(top::confinementText(view_));
    return top::prometheusPage(view_.processes, view_.findings);
  }

  void watch(top::Cluster& cluster, std::chrono::seconds interval) {
    const top::Screen screen;
    if (screen.width() != SIZE_MAX) screen.show({formatted("Measuring for %d s; q ends it.", interval_)});
    while (screen.waitUntil(Clock::now() + interval)) {
      view_ = cluster.look();
      if (!screen.show(top::tabulate(view_, rows_, screen.width()))) return;
    }
  }

  bool once_ = false;
  bool local_ = false;
  bool prometheus_ = false;
  std::optional<std::string> job_;
  std::string listen_;
  std::optional<Endpoint> endpoint_;
  int interval_ = 3;
  int timeout_ = 20;
  size_t rows_ = 20;
  RendezvousArguments rendezvous_{app};
  std::string secret_;
  top::View view_;
};

}  // namespace

std::unique_ptr<Command> makeTop(CLI::App& program) {
  return std::make_unique<TopCommand>(program);
}

}  // namespace nccl_ucx::cli
