#include "app/commands/score/report.h"

#include <spdlog/fmt/fmt.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "core/portable_math.h"
#include "core/statistics.h"

namespace tarn {
namespace {

double perplexity_of(std::span<const double> logprobs) { return portable::exp(-mean(logprobs)); }

struct DivergenceSummary {
  explicit DivergenceSummary(const Divergence& divergence)
      : mean_kl(mean(divergence.kl)),
        mean_kl_stderr(standard_error(divergence.kl)),
        p99_kl(percentile(divergence.kl, 99)),
        top1_agreement(static_cast<double>(divergence.top1_agreements) / static_cast<double>(divergence.kl.size())),
        reference_perplexity(perplexity_of(divergence.reference_logprobs)) {}

  double mean_kl;
  double mean_kl_stderr;
  double p99_kl;
  double top1_agreement;
  double reference_perplexity;
};

}  // namespace

OrderedJson scores_as_json(const ScoredText& text, const TextScores& scores) {
  OrderedJson document = {
      {"ids", text.ids}, {"logprobs", scores.logprobs}, {"perplexity", perplexity_of(scores.logprobs)}};
  if (!scores.divergence) return document;
  const DivergenceSummary summary(*scores.divergence);
  document.update({{"reference_perplexity", summary.reference_perplexity},
                   {"mean_kl", summary.mean_kl},
                   {"mean_kl_stderr", summary.mean_kl_stderr},
                   {"p99_kl", summary.p99_kl},
                   {"top1_agreement", summary.top1_agreement}});
  return document;
}

std::string scores_as_text(const ScoredText& text, const TextScores& scores) {
  const std::string start =
      fmt::format("tokens          {}\nperplexity      {:.4f}", text.ids.size(), perplexity_of(scores.logprobs));
  if (!scores.divergence) return start + "\n";
  const DivergenceSummary summary(*scores.divergence);
  const std::string error = std::isnan(summary.mean_kl_stderr) ? "n/a" : fmt::format("{:.6f}", summary.mean_kl_stderr);
  return fmt::format(
      "{} (reference {:.4f})\n"
      "mean KL         {:.6f} (standard error {})\n"
      "p99 KL          {:.6f}\n"
      "top-1 agreement {:.2f}%\n",
      start, summary.reference_perplexity, summary.mean_kl, error, summary.p99_kl, 100 * summary.top1_agreement);
}

}  // namespace tarn
