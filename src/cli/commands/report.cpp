#include "cli/commands/commands.h"
#include "cli/report/run.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kReportExamples = R"(Examples:
  NCCL_NET_UCX_TRACE=trace.%h.%p.json srun ./job    record, and then
  nccl-ucx report trace.*.json -o report.html
  nccl-ucx report trace.*.json --strict             fail on a finding or a warning)";

class ReportCommand final : public Command {
 public:
  explicit ReportCommand(CLI::App& program)
      : Command(program, "report", "Find slow links and late ranks in a job's traces, and draw a page",
                kReportExamples) {
    app.add_option("TRACE", options_.traces, "The traces of the job's processes")->required()->type_name("");
    app.add_option_function<std::string>(
           "-o,--output", [this](const std::string& path) { options_.page = path; },
           "Write the HTML page to this file")
        ->type_name("FILE");
    addJobOption(app, options_.job, "Only the traces of the job with this id");
    app.get_option("--strict")->description("Exit with 1 on findings and warnings too");
  }

  void run() override {
    options_.json = json;
    options_.strict = strict;
    report::run(options_, members_);
  }

  void addJson(Json& document) const override { document.update(members_); }

 private:
  report::Options options_;
  Json members_ = Json::object();
};

}  // namespace

std::unique_ptr<Command> makeReport(CLI::App& program) {
  return std::make_unique<ReportCommand>(program);
}

}  // namespace nccl_ucx::cli
