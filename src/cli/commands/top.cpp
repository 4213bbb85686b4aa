#include <thread>

#include "cli/commands/commands.h"
#include "cli/commands/rendezvous_arguments.h"
#include "cli/host/console.h"
#include "cli/top/json.h"
#include "cli/top/prometheus.h"
#include "cli/top/screen.h"
#include "cli/top/table.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kTopExamples = R"(Examples:
  nccl-ucx top                                      this host's jobs, live; q ends it
  srun --overlap --jobid 4711 nccl-ucx top --once   all hosts of a job, and whom they wait for
  nccl-ucx top --json --strict                      exit with 1 if a link or rank stands out)";

class TopCommand final : public Command {
 public:
  explicit TopCommand(CLI::App& program)
      : Command(program, "top", "Show running jobs, and the link or rank that holds them up", kTopExamples) {
    app.add_flag("--once", once_, "Print one table and exit");
    addNumber(app, "-d,--interval", interval_, "Measure over N seconds (default: 3)", 1, 3600, parseSeconds);
    auto* rows = addNumber(app, "--rows", rows_, "Show the N worst links (default: 20)", 1, 1'000'000);
    rendezvous_.exclude(app.add_flag("--local", local_, "Only this host, even under a launcher"));
    addNumber(app, "-T,--timeout", timeout_, "Leave out a host that is silent for N seconds (default: 20)", 1,
              86400, parseSeconds);
    rendezvous_.exclude(
        app.add_flag("--prometheus", prometheus_, "Print this host's metrics for Prometheus and exit")
            ->excludes(rows));
  }

  std::optional<Launch> findLaunch() const override {
    return local_ || prometheus_ ? std::nullopt : rendezvous_.findLaunch();
  }

  void prepare() override {
    if (json && prometheus_) throw UsageError("give either --json or --prometheus");
    rendezvous_.check(launch);
    secret_ = rendezvous_.readSecret();
  }

  void run() override {
    const std::chrono::seconds interval(interval_);
    std::optional<Rendezvous> rendezvous;
    if (launch) rendezvous = {*launch, rendezvous_.address(), secret_, std::chrono::seconds(timeout_)};
    if (rendezvous && rendezvous->launch.rank > 0) return top::serveRankZero(*rendezvous, interval);

    top::Cluster cluster(rendezvous);
    if (once_ || json || prometheus_) {
      std::this_thread::sleep_for(interval);
      view_ = cluster.look();
      if (prometheus_) {
        top::printPrometheus(view_.processes, view_.findings);
        if (!view_.confinedHosts.empty()) console::note(top::confinementText(view_));
      } else {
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
